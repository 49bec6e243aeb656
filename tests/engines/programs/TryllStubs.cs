// Stubs of the public members of Tryll's client that the package uses. They are not Tryll's code.
// The stub does speak Tryll's framing on a real socket, with requests that the test has encoded.
using System;
using System.Collections.Concurrent;
using System.IO;
using System.Net.Sockets;
using System.Threading.Tasks;
using UnityEngine;

namespace Tryll.Client
{
    public sealed class TryllAgent
    {
        public ulong AgentId { get; set; }
    }

    public sealed class TryllAgentComponent : MonoBehaviour
    {
        public TryllAgent Agent { get; set; }
        public bool HasAgent => Agent != null;
    }

    public sealed class TryllClient : MonoBehaviour
    {
        readonly ConcurrentQueue<Action> events = new ConcurrentQueue<Action>();
        readonly BlockingCollection<byte[]> replies = new BlockingCollection<byte[]>();
        TcpClient socket;

        public static TryllClient Instance { get; set; }

        public string ServerHost = "127.0.0.1";
        public int ServerPort;

        public bool IsConnected { get; private set; }
        public bool IsSessionStartPending { get; private set; }

        public event Action<bool> ConnectionChanged;

        public void StartSession()
        {
            var (own, host, port) = (socket = new TcpClient(), ServerHost, ServerPort);
            IsSessionStartPending = true;
            Task.Factory.StartNew(() => Listen(own, host, port), TaskCreationOptions.LongRunning);
        }

        public void Disconnect()
        {
            socket?.Close();
            socket = null;
            SetConnected(false);
        }

        /// <summary>Not Tryll's: sends a request, and gives the agent id in the first reply of that ordinal.</summary>
        public ulong Exchange(byte[] request, int ordinal)
        {
            socket.GetStream().Write(BitConverter.GetBytes(request.Length));
            socket.GetStream().Write(request);
            while (replies.TryTake(out var reply, TimeSpan.FromSeconds(30)))
            {
                var root = Follow(reply, 0);
                if (reply[Field(reply, root, 0)] == ordinal)
                    return BitConverter.ToUInt64(reply, Field(reply, Follow(reply, Field(reply, root, 1)), 1));
            }
            throw new TimeoutException("no reply");
        }

        void Update()
        {
            while (events.TryDequeue(out var raise))
                raise();
        }

        void Listen(TcpClient own, string host, int port)
        {
            try
            {
                own.Connect(host, port);
                var reader = new BinaryReader(own.GetStream());
                reader.ReadBytes(reader.ReadInt32()); // The hello.
                Raise(own, true);
                while (true)
                    replies.Add(reader.ReadBytes(reader.ReadInt32()));
            }
            catch (Exception)
            {
                Raise(own, false);
            }
        }

        void Raise(TcpClient own, bool isConnected) => events.Enqueue(() =>
        {
            if (own == socket)
                SetConnected(isConnected);
        });

        void SetConnected(bool isConnected)
        {
            IsSessionStartPending = false;
            if (IsConnected != isConnected)
            {
                IsConnected = isConnected;
                ConnectionChanged?.Invoke(isConnected);
            }
        }

        static int Follow(byte[] buffer, int at) => at + BitConverter.ToInt32(buffer, at);

        static int Field(byte[] buffer, int table, int slot) =>
            table + BitConverter.ToUInt16(buffer, table - BitConverter.ToInt32(buffer, table) + 4 + 2 * slot);
    }
}
