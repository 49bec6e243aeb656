#if UNITY_EDITOR || TRYLL_CAPTURE
using System.IO;
using UnityEngine;

namespace TryllCapture
{
    /// <summary>What Play mode and the editor window share.</summary>
    public static class CaptureState
    {
        public const string BypassAdvice =
            "The game's connection bypasses the relay, so it is not recorded. "
            + "Close Tryll's tool windows (Chat, Dialog Lab), check that the daemon runs, and press Play again.";

        /// <summary>Its folder is the project's in the editor, and the executable's in a player.</summary>
        public static Recorder Recorder { get; private set; }

        /// <summary>The game is connected to its server, and not through the relay.</summary>
        public static bool IsBypassed { get; internal set; }

        public static void Warn(string text) => Debug.LogWarning($"[tryll-capture] {text}");

        // Before any of the game's code, and on the main thread, where alone dataPath may be read.
#if UNITY_EDITOR
        [UnityEditor.InitializeOnLoadMethod]
#else
        [RuntimeInitializeOnLoadMethod(RuntimeInitializeLoadType.SubsystemRegistration)]
#endif
        static void Initialize()
        {
            Recorder = new Recorder(Path.GetDirectoryName(Application.dataPath), Warn);
#if UNITY_EDITOR
            if (!UnityEditor.AssetDatabase.IsAssetImportWorkerProcess())
                UnityEditor.EditorApplication.quitting += Recorder.StopIfStartedHere;
#else
            Application.quitting += Recorder.StopIfStartedHere;
#endif
        }
    }
}
#endif
