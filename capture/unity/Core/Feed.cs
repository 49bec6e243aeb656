using System;
using System.Collections.Generic;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;
using static TryllCapture.FeedMessage;

namespace TryllCapture
{
    /// <summary>
    /// Records a model that runs in the game's own process, for `tryll-capture run --connect ws://127.0.0.1:9300`.
    /// Any thread may call it, and no call waits for the network.
    /// </summary>
    public sealed class Feed : IDisposable
    {
        readonly object gate = new object();
        readonly Dictionary<(string, string), (long Id, string[] Messages)> characters =
            new Dictionary<(string, string), (long, string[])>();
        readonly Json tags = new Json();
        readonly FeedQueue queue;
        readonly FeedServer server;
        volatile string tagsMessage;
        long lastRequestId;

        /// <param name="game">The game's name, for the recording.</param>
        /// <param name="port">On 127.0.0.1. 0 takes any free one.</param>
        /// <param name="capacity">How many characters of JSON may wait for the recorder. More become a gap.</param>
        public Feed(string game, int port = 9300, int capacity = 4_000_000)
        {
            queue = new FeedQueue(capacity);
            var requestId = NextRequestId();
            var opening = new[]
            {
                Encode("ConnectionReady", new Json { ["mode"] = "feed" }),
                Encode("CreateSessionRequest", new Json { ["request_id"] = requestId, ["game_name"] = game }),
                Encode("CreateSessionResponse", new Json { ["request_id"] = requestId, ["session_id"] = 1 }),
            };
            try
            {
                server = new FeedServer(port, queue, opening);
            }
            catch (SocketException error)
            {
                Error = $"Nothing is recorded, since the feed cannot listen on port {port}: {error.Message}";
            }
        }

        /// <summary>Why the feed is not listening, or null. Its methods are safe to call either way.</summary>
        public string Error { get; }

        public int Port => server?.Port ?? 0;

        /// <summary>The player has said <paramref name="input"/> to a character.</summary>
        public FeedTurn BeginTurn(string character, string input, string model = "")
        {
            var (agentId, messages) = Character(character, model);
            return new FeedTurn(this, agentId, messages, input, model);
        }

        /// <summary>A bookmark at this moment.</summary>
        public void Mark(string text) => Send("LogMarker", new Json { ["text"] = text });

        /// <summary>Tags the turns that begin from now on. An empty value removes the tag.</summary>
        public void Tag(string key, string value)
        {
            lock (gate)
            {
                tags[key ?? ""] = value;
                tagsMessage = Encode("LogTags", new Json { ["tags"] = tags });
            }
        }

        /// <summary>Frees the port, and gives a connected recorder up to a second to take what is queued.</summary>
        public Task CloseAsync() => server?.CloseAsync() ?? Task.CompletedTask;

        /// <summary><see cref="CloseAsync"/>, without waiting for it.</summary>
        public void Dispose() => _ = CloseAsync();

        internal long NextRequestId() => Interlocked.Increment(ref lastRequestId);

        internal void Send(string type, Json payload, string[] character = null) =>
            queue.Add(new FeedMessage { Text = Encode(type, payload), Character = character, Tags = tagsMessage });

        (long, string[]) Character(string name, string model)
        {
            lock (gate)
            {
                if (characters.TryGetValue((name, model), out var known))
                    return known;
                long agentId = characters.Count + 1, requestId = NextRequestId();
                var definition = new Json
                {
                    ["request_id"] = requestId,
                    ["default_model_name"] = model,
                    ["enable_diagnostics"] = true,
                };
                return characters[(name, model)] = (agentId, new[]
                {
                    Encode("CreateAgentRequest", definition),
                    Encode("CreateAgentResponse", new Json { ["request_id"] = requestId, ["agent_id"] = agentId }),
                    Encode("LogLabel", new Json { ["agent_id"] = agentId, ["text"] = name }),
                });
            }
        }
    }
}
