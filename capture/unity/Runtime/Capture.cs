using System.Diagnostics;

namespace TryllCapture
{
    /// <summary>
    /// What game code can add to the recording. Any thread may call it.
    /// A build without the symbol TRYLL_CAPTURE leaves out these calls, arguments and all.
    /// </summary>
    public static class Capture
    {
        /// <summary>A bookmark at this moment.</summary>
        [Conditional("UNITY_EDITOR"), Conditional("TRYLL_CAPTURE")]
        public static void Mark(string text)
        {
#if UNITY_EDITOR || TRYLL_CAPTURE
            CaptureState.Recorder.Mark(text);
#endif
        }

        /// <summary>Tags the turns that begin from now on, until Play ends. An empty value removes the tag.</summary>
        [Conditional("UNITY_EDITOR"), Conditional("TRYLL_CAPTURE")]
        public static void Tag(string key, string value)
        {
#if UNITY_EDITOR || TRYLL_CAPTURE
            CaptureState.Recorder.Tag(key, value);
#endif
        }
    }
}
