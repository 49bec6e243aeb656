using System;
using System.Collections.Generic;
using System.Threading;

namespace TryllCapture
{
    /// <summary>One message for the recorder, with all that a new connection must be told first.</summary>
    internal sealed class FeedMessage
    {
        public string Text;

        /// <summary>The messages that create and name its character, if it has one.</summary>
        public string[] Character;

        /// <summary>The LogTags message in force when it was made, if any.</summary>
        public string Tags;

        /// <summary>Above zero, this stands for that many messages that did not fit.</summary>
        public int Missed;

        public static string Encode(string type, Json payload) =>
            new Json { ["type"] = type, ["payload"] = payload }.ToString();
    }

    /// <summary>
    /// Messages that wait for the recorder. Adding never waits for the network.
    /// The texts held never pass the capacity, and each run of dropped messages is one gap in their place.
    /// </summary>
    internal sealed class FeedQueue
    {
        readonly Queue<FeedMessage> messages = new Queue<FeedMessage>();
        readonly int capacity;
        int size;
        FeedMessage openGap; // The newest message, if it is a gap.

        public FeedQueue(int capacity) => this.capacity = capacity;

        public void Add(FeedMessage message)
        {
            lock (messages)
            {
                if (message.Text.Length <= capacity - size)
                {
                    size += message.Text.Length;
                    messages.Enqueue(message);
                    openGap = null;
                }
                else if (openGap == null)
                    messages.Enqueue(openGap = new FeedMessage { Missed = 1 });
                else
                    openGap.Missed++;
                Monitor.Pulse(messages);
            }
        }

        /// <summary>True as soon as there is a message, and false after the time-out.</summary>
        public bool Wait(TimeSpan timeout)
        {
            lock (messages)
                return messages.Count > 0 || Monitor.Wait(messages, timeout);
        }

        /// <summary>For the one reader, after <see cref="Wait"/> has returned true.</summary>
        public FeedMessage Take()
        {
            lock (messages)
            {
                var message = messages.Dequeue();
                if (message == openGap)
                    openGap = null;
                if (message.Missed == 0)
                    size -= message.Text.Length;
                else
                    message.Text = FeedMessage.Encode(
                        "LogCaptureGap", new Json { ["reason"] = "overflow", ["missed"] = message.Missed });
                return message;
            }
        }
    }
}
