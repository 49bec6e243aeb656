#if (UNITY_EDITOR || TRYLL_CAPTURE) && TRYLL_CLIENT
using System;
using System.Collections.Generic;
using Tryll.Client;
using UnityEngine;
using UnityEngine.SceneManagement;

namespace TryllCapture
{
    /// <summary>
    /// Sends Tryll's client through the relay for one Play. This is the only file that touches Tryll's types.
    ///
    /// The client reads its address at each connect. While a daemon is starting or running, that address is the
    /// forwarder's. At all other times, and when Play ends, it is the server's. No asset or setting changes.
    /// </summary>
    [AddComponentMenu("")]
    internal sealed class TryllRedirect : MonoBehaviour
    {
        const float SearchSeconds = 0.25f, RefreshSeconds = 1;

        readonly HashSet<TryllAgent> seen = new HashSet<TryllAgent>();
        TryllClient client;
        Forwarder forwarder;
        (string Host, int Port) written;
        bool isRelayed;
        float nextSearch, nextRefresh;

        static Recorder Recorder => CaptureState.Recorder;

        // Tryll has made its client and chosen the server's port by now, and no Start has run.
        [RuntimeInitializeOnLoadMethod(RuntimeInitializeLoadType.AfterSceneLoad)]
        static void OnPlay()
        {
            if (TryllClient.Instance == null)
                return;
            var holder = new GameObject("tryll-capture") { hideFlags = HideFlags.HideInHierarchy };
            DontDestroyOnLoad(holder);
            holder.AddComponent<TryllRedirect>().Begin(TryllClient.Instance);
        }

        void Begin(TryllClient tryll)
        {
            client = tryll;
            Recorder.Start();
            Recorder.Tag("build", Application.version);
            Recorder.Tag("scene", SceneManager.GetActiveScene().name);
            written = (client.ServerHost, client.ServerPort);
            forwarder = new Forwarder(Recorder) { Server = written };
            SceneManager.activeSceneChanged += OnSceneChanged;
            client.ConnectionChanged += OnConnectionChanged;
            PointClient(atForwarder: true);

            if (client.IsSessionStartPending) // The game began in Awake, and has dialled the server itself.
            {
                client.Disconnect();
                client.StartSession();
            }
            else if (client.IsConnected)
                OnConnectionChanged(true);
        }

        void Update()
        {
            if (forwarder == null)
                return;
            PointClient(atForwarder: Recorder.IsStarting || Recorder.Status != null);
            if (IsDue(ref nextRefresh, RefreshSeconds))
                Recorder.Refresh();
            if (IsDue(ref nextSearch, SearchSeconds))
                NameNewAgents();
        }

        // Unity calls this when Play ends, and before it reloads scripts.
        void OnDisable()
        {
            if (forwarder == null)
                return;
            SceneManager.activeSceneChanged -= OnSceneChanged;
            client.ConnectionChanged -= OnConnectionChanged;
            NameNewAgents();
            PointClient(atForwarder: false); // With domain reload off, the client outlives Play.
            forwarder.Dispose();
            forwarder = null;
            Recorder.ClearTags();
            CaptureState.IsBypassed = false;
        }

        void PointClient(bool atForwarder)
        {
            // What we did not write there is the server's new address. Tryll or the game may set it at any time.
            var (host, port) = forwarder.Server;
            if (client.ServerHost != written.Host)
                host = client.ServerHost;
            if (client.ServerPort != written.Port)
                port = client.ServerPort;
            forwarder.Server = (host, port);
            written = atForwarder ? ("127.0.0.1", forwarder.Port) : (host, port);
            (client.ServerHost, client.ServerPort) = written;
        }

        void OnSceneChanged(Scene previous, Scene next) => Recorder.Tag("scene", next.name);

        void OnConnectionChanged(bool isConnected)
        {
            try
            {
                if (!isConnected)
                    NameNewAgents(); // Their ids will mean other agents on the next connection.
                isRelayed = isConnected && forwarder.IsRelaying;
                CaptureState.IsBypassed = isConnected && !isRelayed;
                if (CaptureState.IsBypassed && (Recorder.IsStarting || Recorder.Status != null))
                    CaptureState.Warn(CaptureState.BypassAdvice);
            }
            catch (Exception error) // It would cut off the game's own handlers of this event.
            {
                CaptureState.Warn(error.Message);
            }
        }

        // Tryll has no list of agents, and no event for a new one.
        void NameNewAgents()
        {
            var all = FindObjectsByType<TryllAgentComponent>(FindObjectsInactive.Include, FindObjectsSortMode.None);
            foreach (var component in all)
            {
                if (component.HasAgent && seen.Add(component.Agent) && isRelayed)
                    Recorder.Label(component.Agent.AgentId, component.name.Replace("(Clone)", "").Trim());
            }
        }

        static bool IsDue(ref float next, float interval)
        {
            if (Time.unscaledTime < next)
                return false;
            next = Time.unscaledTime + interval;
            return true;
        }
    }
}
#endif
