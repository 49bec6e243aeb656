using System;
using System.Collections.Generic;
using System.Net;
using System.Net.Sockets;
using System.Threading.Tasks;

namespace TryllCapture
{
    /// <summary>
    /// Empties the queue to one recorder at a time, on a thread of its own.
    /// Each connection is a whole session: it is told the hello, each character and the tags before it needs them.
    /// </summary>
    internal sealed class FeedServer
    {
        static readonly TimeSpan IdleCheck = TimeSpan.FromMilliseconds(100), LastWrites = TimeSpan.FromSeconds(1);

        readonly TcpListener listener;
        readonly FeedQueue queue;
        readonly string[] opening;
        readonly Task serving;
        volatile Socket current;
        volatile bool closing;

        /// <summary>Throws SocketException.</summary>
        public FeedServer(int port, FeedQueue queue, string[] opening)
        {
            this.queue = queue;
            this.opening = opening;
            listener = new TcpListener(IPAddress.Loopback, port);
            listener.Start();
            Port = ((IPEndPoint)listener.LocalEndpoint).Port;
            serving = Sockets.OnOwnThread(() => Sockets.AcceptAll(listener, Serve));
        }

        public int Port { get; }

        public async Task CloseAsync()
        {
            closing = true;
            listener.Stop();
            await Task.WhenAny(serving, Task.Delay(LastWrites)).ConfigureAwait(false);
            current?.Close();
        }

        void Serve(Socket socket)
        {
            using (current = socket)
                Sockets.UntilClosed(() => Serve(new FeedSocket(socket)));
        }

        void Serve(FeedSocket recorder)
        {
            if (!recorder.Accept())
                return;
            Array.ForEach(opening, recorder.Send);
            if (!recorder.IsProbe)
                SendQueue(recorder);
            recorder.SendClose();
        }

        void SendQueue(FeedSocket recorder)
        {
            var introduced = new HashSet<string[]>();
            string tags = null;
            while (true)
            {
                var isLastRound = closing;
                var hasMessage = queue.Wait(isLastRound ? TimeSpan.Zero : IdleCheck);
                if (recorder.HasLeft || (isLastRound && !hasMessage))
                    return;
                if (!hasMessage)
                    continue;

                var message = queue.Take();
                if (message.Tags != null && message.Tags != tags)
                    recorder.Send(tags = message.Tags);
                if (message.Character != null && introduced.Add(message.Character))
                    Array.ForEach(message.Character, recorder.Send);
                recorder.Send(message.Text);
            }
        }
    }
}
