// An editor and its game, which do what the test says. Each line is a command with its arguments,
// separated by tabs and percent-encoded, and each gets one line in answer. game.gd is its twin.
using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Net.Sockets;
using Tryll.Client;
using TryllCapture;
using UnityEditor;
using UnityEngine;
using UnityEngine.SceneManagement;
using UnityStub;

static class Game
{
    const int CreateAgentResponse = 5, TurnComplete = 9;

    static readonly Dictionary<string, FeedTurn> Turns = new Dictionary<string, FeedTurn>();
    static Feed feed;

    static TryllClient Client => TryllClient.Instance;

    static void Main(string[] arguments)
    {
        // As on a German player's machine.
        var culture = (CultureInfo)CultureInfo.InvariantCulture.Clone();
        culture.NumberFormat.NumberDecimalSeparator = ",";
        CultureInfo.DefaultThreadCurrentCulture = culture;

        // As with domain reload off, one client serves every Play.
        TryllClient.Instance = new GameObject("Tryll").AddComponent<TryllClient>();
        Engine.RunAll<InitializeOnLoadMethodAttribute>("TryllCapture");
        Engine.RunAll<MenuItem>("TryllCapture.Editor");

        using var test = new TcpClient("127.0.0.1", int.Parse(arguments[0])) { NoDelay = true };
        var commands = new StreamReader(test.GetStream());
        var answers = new StreamWriter(test.GetStream()) { AutoFlush = true };
        while (true)
        {
            var line = commands.ReadLineAsync();
            do
                Frame();
            while (!line.Wait(10));
            if (line.Result == null)
                return;
            var words = line.Result.Split('\t').Select(Uri.UnescapeDataString).ToArray();
            answers.WriteLine(Uri.EscapeDataString(RunFeed(words) ?? RunUnity(words)));
        }
    }

    static void Frame()
    {
        Engine.Broadcast("Update");
        Engine.Send(Engine.Window, "OnInspectorUpdate");
        EditorApplication.delayCall?.Invoke();
        EditorApplication.delayCall = null;
    }

    static string RunUnity(string[] words)
    {
        switch (words[0])
        {
            case "play": // The port, and whether the game starts its session in Awake or in Start.
                Client.ServerPort = int.Parse(words[1]);
                if (words[2] == "Awake")
                    Client.StartSession();
                Engine.RunAll<RuntimeInitializeOnLoadMethodAttribute>("TryllCapture");
                if (words[2] == "Start")
                    Client.StartSession();
                break;
            case "end play":
                Engine.Broadcast("OnDisable");
                Engine.Behaviours.RemoveAll(each => each != Client);
                Client.Disconnect();
                break;
            case "set port": Client.ServerPort = int.Parse(words[1]); break;
            case "connect": Client.StartSession(); break;
            case "disconnect": Client.Disconnect(); break;
            case "spawn":
                var agent = new TryllAgent { AgentId = Client.Exchange(Convert.FromBase64String(words[2]), CreateAgentResponse) };
                new GameObject(words[1]).AddComponent<TryllAgentComponent>().Agent = agent;
                return agent.AgentId.ToString();
            case "say": Client.Exchange(Convert.FromBase64String(words[1]), TurnComplete); break;
            case "load scene": SceneManager.LoadScene(words[1]); break;
            case "capture mark": Capture.Mark(words[1]); break;
            case "capture tag": Capture.Tag(words[1], words[2]); break;
            case "window": // And the button to press, if any.
                Engine.Drawn.Clear();
                Engine.Pressed = words.ElementAtOrDefault(1);
                Engine.Send(Engine.Window, "OnGUI");
                return string.Join("\n", Engine.Drawn);
            case "quit editor": EditorApplication.quitting(); break;
            case "connected": return Client.IsConnected ? "yes" : "";
            case "port": return Client.ServerPort.ToString();
            case "console": return string.Join("\n", Engine.Console);
            default: throw new ArgumentException(words[0]);
        }
        return "";
    }

    static string RunFeed(string[] words)
    {
        switch (words[0])
        {
            case "feed":
                feed = new Feed("Harbour", int.Parse(words[1]), int.Parse(words[2]));
                return feed.Error == null ? "listening" : "";
            case "begin": Turns[words[1]] = feed.BeginTurn(words[1], words[2], "smol"); break;
            case "prompt": Turns[words[1]].Prompt(words[2], words[3]); break;
            case "token": Turns[words[1]].Token(words[2]); break;
            case "token by char": Array.ForEach(words[2].ToCharArray(), half => Turns[words[1]].Token(half.ToString())); break;
            case "tool": Turns[words[1]].ToolCall(words[2], words[3], words.ElementAtOrDefault(4)); break;
            case "end": Turns[words[1]].End(); break;
            case "cancel": Turns[words[1]].Cancel(); break;
            case "fail": Turns[words[1]].Fail(words[2]); break;
            case "mark": feed.Mark(words[1]); break;
            case "tag": feed.Tag(words[1], words[2]); break;
            case "flood": // One turn, of that many tokens of that length.
                using (var turn = feed.BeginTurn("Old Pell", "Tell me all."))
                {
                    for (var left = int.Parse(words[1]); left > 0; left--)
                        turn.Token(new string('a', int.Parse(words[2])));
                }
                break;
            case "close": feed.CloseAsync().Wait(); break;
            default: return null;
        }
        return "";
    }
}
