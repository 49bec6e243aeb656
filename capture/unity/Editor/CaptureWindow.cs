using UnityEditor;
using UnityEngine;

namespace TryllCapture
{
    /// <summary>The recorder's state and buttons. It only reads what the background has last learnt.</summary>
    internal sealed class CaptureWindow : EditorWindow
    {
        const double RefreshSeconds = 1;

        string markText = "";
        double nextRefresh;

        // Unity draws in several passes that must see the same controls, so these change only between them.
        DaemonStatus status;
        bool isStarting, isBypassed;

        static Recorder Recorder => CaptureState.Recorder;

        [MenuItem("Window/tryll-capture")]
        static void Open() => GetWindow<CaptureWindow>("tryll-capture");

        // Ten times a second while the window is open.
        void OnInspectorUpdate()
        {
            if (EditorApplication.timeSinceStartup >= nextRefresh)
            {
                nextRefresh = EditorApplication.timeSinceStartup + RefreshSeconds;
                Recorder.Refresh();
            }
            (status, isStarting, isBypassed) = (Recorder.Status, Recorder.IsStarting, CaptureState.IsBypassed);
            Repaint();
        }

        void OnGUI()
        {
            EditorGUILayout.LabelField("State", status?.State ?? (isStarting ? "starting" : "not running"));
            if (isBypassed)
                EditorGUILayout.HelpBox(CaptureState.BypassAdvice, MessageType.Warning);
            if (status != null)
                DrawControls();
            else if (!isStarting && GUILayout.Button("Start"))
                Recorder.Start();
        }

        void DrawControls()
        {
            EditorGUILayout.LabelField("Turns", status.Turns.ToString("N0"));
            foreach (var warning in status.Warnings)
                EditorGUILayout.HelpBox(warning, MessageType.Info);

            var isRecording = status.State == "idle" || status.State == "capturing";
            if (isRecording && GUILayout.Button("Pause"))
                Recorder.Pause();
            if (!isRecording && GUILayout.Button("Resume"))
                Recorder.Resume();

            markText = EditorGUILayout.TextField("Note", markText);
            if (GUILayout.Button("Mark"))
                Recorder.Mark(markText == "" ? "Marked in Unity" : markText);
            if (GUILayout.Button("Export"))
                EditorApplication.delayCall += Export; // A dialog in the middle of drawing breaks the layout.
            if (GUILayout.Button("Open viewer"))
                Recorder.OpenViewer();
        }

        static void Export()
        {
            var path = EditorUtility.SaveFilePanel("Export the recording", "", "playtest.json", "json");
            if (path != "")
                Recorder.Export(path);
        }
    }
}
