using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Net.Http;
using System.Text;
using System.Threading.Tasks;
using System.Xml.Linq;

namespace TryllCapture
{
    /// <summary>What the daemon last said of itself.</summary>
    public sealed class DaemonStatus
    {
        internal DaemonStatus(XElement status)
        {
            State = (string)status.Element("state");
            IsStopping = (bool)status.Element("stopping");
            Turns = (long)status.Element("turns");
            Warnings = status.Element("warnings").Elements().Select(warning => warning.Value).ToArray();
            var listen = (string)status.Element("listen");
            RelayPort = listen.StartsWith("tcp:", StringComparison.Ordinal) ? new Uri(listen).Port : 0;
        }

        /// <summary>idle, capturing, paused or discarded.</summary>
        public string State { get; }

        /// <summary>It still forwards its open connections, and records nothing more.</summary>
        public bool IsStopping { get; }

        public long Turns { get; }

        public string[] Warnings { get; }

        /// <summary>0 unless it relays Tryll's protocol.</summary>
        public int RelayPort { get; }
    }

    /// <summary>One run of the daemon, through its control API. docs/control-api.md describes it.</summary>
    internal sealed class DaemonClient
    {
        // Longer than the five seconds after which the daemon itself gives up on a command.
        static readonly HttpClient Http =
            new HttpClient(new HttpClientHandler { UseProxy = false }) { Timeout = TimeSpan.FromSeconds(10) };

        readonly string url;

        DaemonClient(XElement presence)
        {
            Pid = (int)presence.Element("pid");
            Token = (string)presence.Element("token");
            url = (string)presence.Element("control");
        }

        public int Pid { get; }

        /// <summary>New for each run.</summary>
        public string Token { get; }

        /// <summary>The daemon that the journal's file names, if its process lives.</summary>
        public static DaemonClient Find(string journal)
        {
            try
            {
                // The daemon must stay free to replace the file while we read it.
                const FileShare sharing = FileShare.ReadWrite | FileShare.Delete;
                using var file = new FileStream(journal + ".daemon", FileMode.Open, FileAccess.Read, sharing);
                using var bytes = new MemoryStream();
                file.CopyTo(bytes);
                var daemon = new DaemonClient(Json.Parse(bytes.ToArray()));
                // Asking a dead daemon would take two seconds on Windows.
                Process.GetProcessById(daemon.Pid).Dispose();
                return daemon;
            }
            catch (Exception) // No file, an empty one, or one left by a daemon that was killed.
            {
                return null;
            }
        }

        public Task<DaemonStatus> Status() => Ask(HttpMethod.Get, "status", null);

        public Task<DaemonStatus> Command(string name, Json body) => Ask(HttpMethod.Post, name, body);

        /// <summary>The file appears whole or not at all.</summary>
        public async Task Export(string path)
        {
            var draft = path + ".part";
            try
            {
                using (var response = await Send(HttpMethod.Get, "export", null))
                using (var file = File.Create(draft))
                    await response.Content.CopyToAsync(file);
                File.Delete(path);
                File.Move(draft, path);
            }
            finally
            {
                File.Delete(draft);
            }
        }

        async Task<DaemonStatus> Ask(HttpMethod method, string route, Json body)
        {
            using var response = await Send(method, route, body);
            return new DaemonStatus(await Read(response));
        }

        async Task<HttpResponseMessage> Send(HttpMethod method, string route, Json body)
        {
            using var request = new HttpRequestMessage(method, $"{url}/v1/{route}");
            request.Headers.Add("Authorization", $"Bearer {Token}");
            request.Headers.ConnectionClose = true; // A kept connection can be closed just as it is reused.
            request.Headers.ExpectContinue = false;
            if (body != null)
                request.Content = new StringContent(body.ToString(), Encoding.UTF8, "application/json");
            var response = await Http.SendAsync(request, HttpCompletionOption.ResponseHeadersRead);
            if (response.IsSuccessStatusCode)
                return response;
            using (response)
                throw new HttpRequestException((string)(await Read(response)).Element("error"));
        }

        static async Task<XElement> Read(HttpResponseMessage response) =>
            Json.Parse(await response.Content.ReadAsByteArrayAsync());
    }
}
