using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Text;

namespace TryllCapture
{
    /// <summary>
    /// One answer of a character, from <see cref="Feed.BeginTurn"/> to End, Cancel or Fail.
    /// Calls after that are ignored. Disposing a turn that is still open cancels it.
    /// </summary>
    public sealed class FeedTurn : IDisposable
    {
        const string Node = "generate";
        const int InferenceFailed = 4001;

        readonly object gate = new object();
        readonly Stopwatch clock = Stopwatch.StartNew();
        readonly List<Json> prompt = new List<Json>();
        readonly StringBuilder answer = new StringBuilder();
        readonly Feed feed;
        readonly long agentId, requestId;
        readonly string[] character;
        readonly string model;
        string halfCharacter = "";
        double firstTokenMs;
        int tokens;
        bool ended;

        internal FeedTurn(Feed feed, long agentId, string[] character, string input, string model)
        {
            this.feed = feed;
            this.agentId = agentId;
            this.character = character;
            this.model = model;
            requestId = feed.NextRequestId();
            Send("SendMessageRequest", requestId, new Json { ["text"] = input });
        }

        /// <summary>Adds one message of the prompt, such as ("system", "You are Maren.").</summary>
        public void Prompt(string role, string content)
        {
            lock (gate)
                prompt.Add(new Json { ["role"] = role, ["content"] = content });
        }

        /// <summary>The next piece of the answer.</summary>
        public void Token(string text)
        {
            lock (gate)
            {
                if (tokens++ == 0)
                    firstTokenMs = clock.Elapsed.TotalMilliseconds;
                // A token can end in the middle of an emoji, and a message cannot.
                text = halfCharacter + text;
                var endsInHalf = text.Length > 0 && char.IsHighSurrogate(text, text.Length - 1);
                var whole = text.Length - (endsInHalf ? 1 : 0);
                halfCharacter = text.Substring(whole);
                text = text.Substring(0, whole);
                answer.Append(text);
                Send("AnswerText", requestId, new Json { ["text"] = text, ["is_delta"] = true, ["node_name"] = Node });
            }
        }

        /// <summary>The model called a tool. Give the result if the game passed one back to the model.</summary>
        public void ToolCall(string name, string argumentsJson, string result = null)
        {
            lock (gate)
            {
                var resumeId = feed.NextRequestId();
                var callId = $"call-{resumeId}";
                var pairs = new[]
                {
                    Pair("call_id", callId),
                    Pair("tool_name", name),
                    Pair("arguments_json", argumentsJson),
                    Pair("disposition", result == null ? "notify" : "await_result"),
                };
                var call = new Json { ["node_name"] = Node, ["event_type"] = "tool_call", ["kv_pairs"] = pairs };
                Send("NodeEvent", requestId, call);
                if (result == null)
                    return;
                var results = new[] { new Json { ["call_id"] = callId, ["result"] = result } };
                Send("ResumeAgentRequest", resumeId, new Json { ["tool_results"] = results });
                Send("Ack", resumeId, new Json());
            }
        }

        public void End() => Complete("Success");

        /// <summary>The player or the game cut the answer short.</summary>
        public void Cancel() => Complete("Cancelled");

        public void Fail(string reason)
        {
            lock (gate)
            {
                Send("ErrorResponse", requestId, new Json { ["code"] = InferenceFailed, ["message"] = reason });
                Complete("Error");
            }
        }

        public void Dispose() => Cancel();

        void Complete(string status)
        {
            lock (gate)
            {
                var report = Report(status);
                var ending = new Json { ["status"] = status, ["tokens_generated"] = tokens, ["debug_info"] = report };
                Send("TurnComplete", requestId, ending);
                ended = true;
            }
        }

        /// <summary>In the shape of Tryll's diagnostics. Its times hold even if the turn waited in the queue.</summary>
        Json Report(string status)
        {
            var seconds = clock.Elapsed.TotalSeconds;
            var node = new Json
            {
                ["_type"] = "GenerateNode",
                ["name"] = Node,
                ["exit_route"] = "default",
                ["duration_s"] = seconds,
                ["diagnostics"] = new Json
                {
                    ["parameters"] = new Json { ["model_name"] = model },
                    ["input"] = new Json { ["prompt"] = prompt },
                    ["output"] = new Json { ["text"] = answer.ToString() },
                },
            };
            return new Json
            {
                ["schema_version"] = 2,
                ["status"] = status.ToLowerInvariant(),
                ["duration_s"] = seconds,
                ["time_to_first_token_ms"] = firstTokenMs,
                ["nodes"] = new[] { node },
            };
        }

        void Send(string type, long request, Json payload)
        {
            if (ended)
                return;
            payload["request_id"] = request;
            payload["agent_id"] = agentId;
            feed.Send(type, payload, character);
        }

        static Json Pair(string key, string value) => new Json { ["key"] = key, ["value"] = value };
    }
}
