using System;
using System.Net;
using System.Net.Sockets;
using System.Threading;

namespace TryllCapture
{
    /// <summary>
    /// A loopback port that the game can be given at once, while the daemon may still be starting.
    /// Each connection is copied, byte for byte, to the daemon's relay, or straight to the server if there is no relay.
    /// So the main thread never waits for the daemon, and no connection is sent to a dead one.
    /// </summary>
    public sealed class Forwarder : IDisposable
    {
        /// <summary>Tryll's client waits ten seconds for its hello.</summary>
        static readonly TimeSpan LongestWait = TimeSpan.FromSeconds(8);

        readonly TcpListener listener = new TcpListener(IPAddress.Loopback, 0);
        readonly Recorder recorder;
        (string Host, int Port) server;
        int relayed;

        /// <summary>Throws SocketException.</summary>
        public Forwarder(Recorder recorder)
        {
            this.recorder = recorder;
            listener.Start();
            Port = ((IPEndPoint)listener.LocalEndpoint).Port;
            Sockets.OnOwnThread(() => Sockets.AcceptAll(listener, game => Sockets.OnOwnThread(() => Forward(game))));
        }

        public int Port { get; }

        /// <summary>Where the game would connect without us.</summary>
        public (string Host, int Port) Server
        {
            get { lock (listener) return server; }
            set { lock (listener) server = value; }
        }

        /// <summary>A connection through the relay is open.</summary>
        public bool IsRelaying => Volatile.Read(ref relayed) > 0;

        /// <summary>Open connections go on, since a Tryll tool window can hold one after Play.</summary>
        public void Dispose() => listener.Stop();

        void Forward(Socket game)
        {
            var target = Server;
            using (game)
            using (var relay = DialRelay(target))
            using (var other = relay ?? Dial(target))
            {
                if (other == null)
                    return;
                var count = relay == null ? 0 : 1;
                Interlocked.Add(ref relayed, count);
                var requests = Sockets.OnOwnThread(() => Copy(game, other));
                Copy(other, game);
                Interlocked.Add(ref relayed, -count);
                requests.Wait();
            }
        }

        Socket DialRelay((string Host, int Port) target)
        {
            var port = recorder.RelayTo(target, LongestWait);
            return port == 0 ? null : Dial(("127.0.0.1", port));
        }

        static Socket Dial((string Host, int Port) target)
        {
            var family = target.Host.Contains(":") ? AddressFamily.InterNetworkV6 : AddressFamily.InterNetwork;
            var socket = new Socket(family, SocketType.Stream, ProtocolType.Tcp);
            if (Sockets.UntilClosed(() => socket.Connect(target.Host, target.Port)))
                return socket;
            socket.Close();
            return null;
        }

        static void Copy(Socket from, Socket to)
        {
            var endedCleanly = Sockets.UntilClosed(() =>
            {
                to.NoDelay = true;
                var buffer = new byte[64 * 1024];
                for (int count; (count = from.Receive(buffer)) > 0;)
                    to.Send(buffer, count, SocketFlags.None);
                to.Shutdown(SocketShutdown.Send);
            });
            if (!endedCleanly)
                Sockets.UntilClosed(() => to.Shutdown(SocketShutdown.Both)); // This ends the other copy too.
        }
    }
}
