using System;
using System.ComponentModel;
using System.Linq;
using System.Threading.Tasks;

namespace TryllCapture
{
    /// <summary>
    /// A project's daemon, as a game or an editor window uses it.
    ///
    /// It is starting, attached (Status is not null) or absent. Only RelayTo and StopIfStartedHere do any work on the
    /// caller's thread. Other calls join one bounded queue and run in order on the thread pool, where a failure becomes
    /// a warning. While it is absent they do nothing, except that tags are kept for the next daemon.
    /// </summary>
    public sealed class Recorder
    {
        const int MaxQueued = 1000;
        static readonly TimeSpan StartTimeout = TimeSpan.FromSeconds(60), StartPoll = TimeSpan.FromMilliseconds(20);
        static readonly TimeSpan QueueGrace = TimeSpan.FromSeconds(1);

        readonly object gate = new object();
        readonly ProjectFolder project;
        readonly Action<string> warn;
        readonly Json tags = new Json(); // Touched only from the queue.
        Task last = Task.CompletedTask;
        int queued;
        volatile Task starting = Task.CompletedTask;
        volatile DaemonClient daemon;
        volatile DaemonStatus status;
        volatile string lastWarning;

        /// <param name="root">The project's folder.</param>
        /// <param name="warn">Called from any thread, and never twice running with one text in one Play.</param>
        public Recorder(string root, Action<string> warn)
        {
            project = new ProjectFolder(root);
            this.warn = warn;
        }

        /// <summary>Null if there is no daemon.</summary>
        public DaemonStatus Status => status;

        public bool IsStarting => !starting.IsCompleted;

        /// <summary>Finds the daemon, or starts one.</summary>
        public void Start()
        {
            lastWarning = null;
            starting = Enqueue(async () =>
            {
                if (!await Attach())
                    await StartDaemon();
            });
        }

        /// <summary>Brings Status up to date, and notices a daemon that has come or gone.</summary>
        public void Refresh()
        {
            if (Pending.IsCompleted)
                Enqueue(async () =>
                {
                    var wasAttached = daemon != null;
                    if (!await Attach() && wasAttached)
                        Warn("The daemon has stopped. The game's next connection goes direct, unrecorded.");
                });
        }

        public void Pause() => Command("pause", new Json());

        public void Resume() => Command("resume", new Json());

        public void Mark(string text) => Command("mark", new Json { ["text"] = text });

        /// <summary>Names an agent of the newest connection.</summary>
        public void Label(ulong agentId, string name) =>
            Command("label", new Json { ["agent"] = agentId.ToString(), ["text"] = name, ["live"] = true });

        /// <summary>Tags the turns that begin from now on. An empty value removes the tag.</summary>
        public void Tag(string key, string value) => Enqueue(async () =>
        {
            await Send("tag", new Json { ["tags"] = new Json { [key] = value } });
            tags[key] = value; // Not if it was refused, or it would spoil every later set.
        });

        /// <summary>Removes every tag that was set here, so that one Play's quest does not tag the next.</summary>
        public void ClearTags() => Enqueue(() =>
        {
            var removals = tags.Keys.ToDictionary(key => key, _ => "");
            tags.Clear();
            return Send("tag", new Json { ["tags"] = removals });
        });

        /// <summary>Writes the journal as an agent log. It may take long, so it does not hold up the queue.</summary>
        public Task Export(string path) => Task.Run(() => Guarded(() => daemon?.Export(path) ?? Task.CompletedTask));

        public void OpenViewer() => Enqueue(() =>
        {
            project.Run("view")?.Dispose();
            return Task.CompletedTask;
        });

        /// <summary>For when the editor or the player quits. A daemon that the user started is left alone.</summary>
        public void StopIfStartedHere() => _ = Guarded(() =>
        {
            if (DaemonClient.Find(project.Journal)?.Pid.ToString() == project.StartedPid)
                project.Run("stop --when-idle")?.Dispose(); // A process of its own outlives ours.
            return Task.CompletedTask;
        });

        /// <summary>Points the relay at the server and gives its port, or 0 for none. This blocks.</summary>
        internal int RelayTo((string Host, int Port) server, TimeSpan timeout)
        {
            var host = server.Host.Contains(":") ? $"[{server.Host}]" : server.Host;
            var upstream = new Json { ["url"] = $"tcp://{host}:{server.Port}" };
            var port = 0;
            var pointing = Task.Run(() => Guarded(async () =>
            {
                await starting;
                // Let this Play's tags and the last connection's names go first, unless the daemon's disk is slow.
                await Task.WhenAny(Pending, Task.Delay(QueueGrace));
                var current = daemon;
                if (current == null || DaemonClient.Find(project.Journal)?.Token != current.Token)
                    return;
                if (server.Port == status?.RelayPort) // The project's own settings point at the relay.
                    port = server.Port;
                else
                    port = (await current.Command("upstream", upstream)).RelayPort;
            }));
            return pointing.Wait(timeout) ? port : 0;
        }

        Task Pending
        {
            get
            {
                lock (gate)
                    return last;
            }
        }

        async Task<bool> Attach()
        {
            var found = DaemonClient.Find(project.Journal);
            var isNew = found?.Token != daemon?.Token;
            DaemonStatus answer;
            try
            {
                answer = found == null ? null : await found.Status();
            }
            catch (Exception) // Its process id has gone to another program, or it hangs.
            {
                answer = null;
            }
            if (answer == null || answer.IsStopping)
                (found, answer) = (null, null);
            (daemon, status) = (found, answer);
            if (isNew && tags.Count > 0)
                await Send("tag", new Json { ["tags"] = tags });
            return found != null;
        }

        async Task StartDaemon()
        {
            string problem;
            try
            {
                using var process = project.StartDaemon();
                var deadline = DateTime.UtcNow + StartTimeout;
                while (!process.HasExited && DateTime.UtcNow < deadline)
                {
                    if (await Attach())
                    {
                        project.StartedPid = daemon.Pid.ToString();
                        return;
                    }
                    await Task.Delay(StartPoll);
                }
                problem = "The daemon did not start. Run `tryll-capture run` in the project's folder to see why.";
            }
            catch (Win32Exception)
            {
                problem = "The tryll-capture program was not found. "
                    + "Install it, and run `tryll-capture setup` in the project's folder.";
            }
            Warn($"{problem} The game plays as usual, unrecorded.");
        }

        void Command(string name, Json body) => Enqueue(() => Send(name, body));

        async Task Send(string name, Json body)
        {
            try
            {
                if (daemon != null)
                    status = await daemon.Command(name, body);
            }
            catch (Exception) when (DaemonClient.Find(project.Journal) == null)
            {
                // It has died, which the next Refresh reports.
            }
        }

        Task Enqueue(Func<Task> work)
        {
            lock (gate)
            {
                if (queued >= MaxQueued)
                {
                    Warn("The daemon is not keeping up, so marks, tags and names are being dropped.");
                    return last;
                }
                queued++;
                return last = last.ContinueWith(async _ =>
                {
                    await Guarded(work);
                    lock (gate)
                        queued--;
                }, TaskScheduler.Default).Unwrap();
            }
        }

        async Task Guarded(Func<Task> work)
        {
            try
            {
                await work();
            }
            catch (Exception error) // Nothing of ours may reach the game.
            {
                Warn(error.Message);
            }
        }

        void Warn(string text)
        {
            if (text != lastWarning)
                warn(lastWarning = text);
        }
    }
}
