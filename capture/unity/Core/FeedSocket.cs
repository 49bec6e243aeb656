using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Net.Sockets;
using System.Security.Cryptography;
using System.Text;

namespace TryllCapture
{
    /// <summary>
    /// The server's end of a WebSocket (RFC 6455) that only sends. Unity's HttpListener cannot accept one.
    /// Its methods block, and throw SocketException or ObjectDisposedException.
    /// </summary>
    internal sealed class FeedSocket
    {
        const string HandshakeGuid = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
        const int HandshakeMs = 2000, MaxHeadBytes = 8192;
        const byte TextFrame = 0x81, CloseFrame = 0x88;

        readonly Socket socket;

        public FeedSocket(Socket socket) => this.socket = socket;

        /// <summary>It is `doctor`, which wants the hello alone and must not use up the queue.</summary>
        public bool IsProbe { get; private set; }

        /// <summary>The recorder sends nothing until it leaves, so anything to read is the end.</summary>
        public bool HasLeft => socket.Poll(0, SelectMode.SelectRead);

        /// <summary>Answers the handshake. False if it was refused.</summary>
        public bool Accept()
        {
            socket.NoDelay = true;
            var headers = ReadHeaders();
            if (headers.ContainsKey("Origin")) // Every browser sends it, and no page can leave it out.
                return Refuse("403 Forbidden");
            if (!headers.TryGetValue("Sec-WebSocket-Key", out var key))
                return Refuse("426 Upgrade Required");
            IsProbe = headers.ContainsKey("X-Tryll-Probe");

            using var sha1 = SHA1.Create();
            var proof = Convert.ToBase64String(sha1.ComputeHash(Encoding.ASCII.GetBytes(key + HandshakeGuid)));
            Respond(
                "101 Switching Protocols",
                $"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {proof}");
            return true;
        }

        public void Send(string text) => SendFrame(TextFrame, Encoding.UTF8.GetBytes(text));

        public void SendClose() => SendFrame(CloseFrame, new byte[] { 1000 >> 8, 1000 & 0xFF });

        void SendFrame(byte kind, byte[] payload)
        {
            var lengthBytes = payload.Length < 126 ? 0 : payload.Length <= ushort.MaxValue ? 2 : 8;
            var frame = new byte[2 + lengthBytes + payload.Length];
            frame[0] = kind;
            frame[1] = (byte)(lengthBytes == 0 ? payload.Length : lengthBytes == 2 ? 126 : 127);
            for (var place = 0; place < lengthBytes; place++)
                frame[1 + lengthBytes - place] = (byte)((long)payload.Length >> (8 * place));
            payload.CopyTo(frame, 2 + lengthBytes);
            socket.Send(frame);
        }

        /// <summary>Empty if the request is too slow, too long or cut short.</summary>
        Dictionary<string, string> ReadHeaders()
        {
            var headers = new Dictionary<string, string>(StringComparer.OrdinalIgnoreCase);
            var buffer = new byte[MaxHeadBytes];
            var clock = Stopwatch.StartNew();
            var head = "";
            while (!head.Contains("\r\n\r\n"))
            {
                if (head.Length >= MaxHeadBytes)
                    return headers;
                var microsecondsLeft = 1000 * (int)(HandshakeMs - clock.ElapsedMilliseconds);
                var hasMore = microsecondsLeft > 0 && socket.Poll(microsecondsLeft, SelectMode.SelectRead);
                if (!hasMore)
                    return headers;
                var count = socket.Receive(buffer);
                if (count == 0)
                    return headers;
                head += Encoding.ASCII.GetString(buffer, 0, count);
            }
            foreach (var line in head.Split('\n'))
            {
                var colon = line.IndexOf(':');
                if (colon > 0)
                    headers[line.Substring(0, colon).Trim()] = line.Substring(colon + 1).Trim();
            }
            return headers;
        }

        bool Refuse(string status)
        {
            Respond(status, "Connection: close\r\nContent-Length: 0");
            return false;
        }

        void Respond(string status, string headers) =>
            socket.Send(Encoding.ASCII.GetBytes($"HTTP/1.1 {status}\r\n{headers}\r\n\r\n"));
    }
}
