using System;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;

namespace TryllCapture
{
    /// <summary>Blocking sockets on threads of their own, where a busy thread pool cannot delay them.</summary>
    internal static class Sockets
    {
        public static Task OnOwnThread(Action work) =>
            Task.Factory.StartNew(work, CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);

        /// <summary>Returns when the listener is stopped.</summary>
        public static void AcceptAll(TcpListener listener, Action<Socket> handle)
        {
            var listening = listener.Server;
            var isOpen = true;
            while (isOpen)
            {
                try
                {
                    handle(listening.Accept());
                }
                catch (Exception error) when (IsClosed(error))
                {
                    // Windows reports here a caller who gave up before we took the call.
                    isOpen = error is SocketException { SocketErrorCode: SocketError.ConnectionReset };
                }
            }
        }

        /// <summary>False if a socket failed or was closed under it.</summary>
        public static bool UntilClosed(Action work)
        {
            try
            {
                work();
                return true;
            }
            catch (Exception error) when (IsClosed(error))
            {
                return false;
            }
        }

        // ObjectDisposedException is an InvalidOperationException.
        static bool IsClosed(Exception error) => error is SocketException || error is InvalidOperationException;
    }
}
