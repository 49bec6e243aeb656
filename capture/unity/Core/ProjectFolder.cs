using System;
using System.Diagnostics;
using System.IO;
using System.Text.RegularExpressions;

namespace TryllCapture
{
    /// <summary>Where a project keeps its journal, and how the tryll-capture program is run for it.</summary>
    internal sealed class ProjectFolder
    {
        static readonly Regex JournalSetting =
            new Regex(@"^[ \t]*journal[ \t]*=[ \t]*(?:'(?<literal>.+?)'|""(?<escaped>.+?)"")", RegexOptions.Multiline);

        readonly string root;

        public ProjectFolder(string root) => this.root = root;

        /// <summary>The one in tryll.toml, or else the one that `setup` would put there.</summary>
        public string Journal
        {
            get
            {
                var setting = JournalSetting.Match(ReadIfThere(Config));
                if (!setting.Success)
                    return OwnFile("journal.db");
                var path = setting.Groups["literal"].Value + Regex.Unescape(setting.Groups["escaped"].Value);
                if (path.StartsWith("~/", StringComparison.Ordinal) || path.StartsWith("~\\", StringComparison.Ordinal))
                    path = Environment.GetFolderPath(Environment.SpecialFolder.UserProfile) + path.Substring(1);
                return Path.GetFullPath(Path.Combine(root, path));
            }
        }

        /// <summary>The process id of the last daemon that we started. A file outlives a domain reload.</summary>
        public string StartedPid
        {
            get => ReadIfThere(OwnFile("started.txt"));
            set => File.WriteAllText(OwnFile("started.txt"), value);
        }

        string Config => Path.Combine(root, "tryll.toml");

        public Process StartDaemon()
        {
            // Players' words stay out of git even in a project where `setup` was never run.
            Directory.CreateDirectory(OwnFile(""));
            File.WriteAllText(OwnFile(".gitignore"), "*\n");
            return Run("run --listen tcp://127.0.0.1:0" + (File.Exists(Config) ? "" : " --diagnostics"));
        }

        /// <summary>Throws Win32Exception if there is no such program.</summary>
        public Process Run(string arguments)
        {
            // `setup` leaves the path of its own Python, since an editor seldom has the terminal's PATH.
            var python = ReadIfThere(OwnFile("python.txt"));
            var hasPython = File.Exists(python);
            return Process.Start(new ProcessStartInfo
            {
                FileName = hasPython ? python : "tryll-capture",
                Arguments = $"{(hasPython ? "-P -m tryll_capture " : "")}{arguments} --journal \"{Journal}\"",
                WorkingDirectory = root,
                // On Windows this keeps the child from inheriting the editor's sockets. No shell parses the line.
                UseShellExecute = Path.DirectorySeparatorChar == '\\',
                WindowStyle = ProcessWindowStyle.Hidden,
            });
        }

        string OwnFile(string name) => Path.Combine(root, ".tryll-capture", name);

        static string ReadIfThere(string path) => File.Exists(path) ? File.ReadAllText(path).Trim() : "";
    }
}
