// Stubs of the few Unity types that the package uses, written from Unity's scripting reference.
// They are not Unity: UnityStub.Engine at the end stands in for its player loop.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using UnityEngine;
using UnityStub;

namespace UnityEngine
{
    public enum RuntimeInitializeLoadType { AfterSceneLoad, SubsystemRegistration }
    public enum HideFlags { None, HideInHierarchy }
    public enum FindObjectsInactive { Exclude, Include }
    public enum FindObjectsSortMode { None }

    public sealed class RuntimeInitializeOnLoadMethodAttribute : Attribute
    {
        public RuntimeInitializeOnLoadMethodAttribute(RuntimeInitializeLoadType loadType) { }
    }

    public sealed class AddComponentMenu : Attribute
    {
        public AddComponentMenu(string menuName) { }
    }

    public class Object
    {
        public string name;
        public HideFlags hideFlags;

        public static void DontDestroyOnLoad(Object target) { }

        public static T[] FindObjectsByType<T>(FindObjectsInactive inactive, FindObjectsSortMode sortMode) where T : Object =>
            Engine.OnMainThread(Engine.Behaviours.OfType<T>().ToArray());
    }

    public class MonoBehaviour : Object { }

    public sealed class GameObject : Object
    {
        public GameObject(string name) => this.name = Engine.OnMainThread(name);

        public T AddComponent<T>() where T : MonoBehaviour
        {
            var component = Activator.CreateInstance<T>();
            component.name = name;
            Engine.Behaviours.Add(component);
            return component;
        }
    }

    public static class Application
    {
        public static string dataPath => Engine.OnMainThread(System.IO.Path.GetFullPath("Assets"));
        public static string version => Engine.OnMainThread("1.4");
        public static event Action quitting { add { } remove { } }
    }

    public static class Time
    {
        public static float unscaledTime => Engine.OnMainThread((float)Engine.Clock.Elapsed.TotalSeconds);
    }

    public static class Debug
    {
        public static void LogWarning(object message) => Engine.Console.Enqueue(message.ToString());
    }

    public static class GUILayout
    {
        public static bool Button(string text)
        {
            Engine.Drawn.Add($"[{text}]");
            return text == Engine.Pressed;
        }
    }
}

namespace UnityEngine.SceneManagement
{
    public struct Scene
    {
        public string name;
    }

    public static class SceneManager
    {
        static Scene active = new Scene { name = "Harbour" };

        public static event Action<Scene, Scene> activeSceneChanged;

        public static Scene GetActiveScene() => Engine.OnMainThread(active);

        public static void LoadScene(string name)
        {
            var previous = active;
            active = new Scene { name = name };
            activeSceneChanged?.Invoke(previous, active);
        }
    }
}

namespace UnityEditor
{
    public enum MessageType { Info, Warning }

    public sealed class InitializeOnLoadMethodAttribute : Attribute { }

    public sealed class MenuItem : Attribute
    {
        public MenuItem(string itemName) { }
    }

    public class EditorWindow
    {
        public static T GetWindow<T>(string title) where T : EditorWindow => (T)(Engine.Window = Activator.CreateInstance<T>());

        public void Repaint() { }
    }

    public static class AssetDatabase
    {
        public static bool IsAssetImportWorkerProcess() => false;
    }

    public static class EditorApplication
    {
        public static Action delayCall, quitting;

        public static double timeSinceStartup => Engine.Clock.Elapsed.TotalSeconds;
    }

    public static class EditorGUILayout
    {
        public static void LabelField(string label, string value) => Engine.Drawn.Add($"{label}: {value}");

        public static void HelpBox(string message, MessageType type) => Engine.Drawn.Add(message);

        public static string TextField(string label, string text) => text;
    }

    public static class EditorUtility
    {
        public static string SaveFilePanel(string title, string directory, string defaultName, string extension) =>
            System.IO.Path.GetFullPath(defaultName);
    }
}

namespace UnityStub
{
    public static class Engine
    {
        const BindingFlags Any = BindingFlags.Public | BindingFlags.NonPublic;
        static readonly int MainThread = Environment.CurrentManagedThreadId;

        public static readonly System.Diagnostics.Stopwatch Clock = System.Diagnostics.Stopwatch.StartNew();
        public static readonly ConcurrentQueue<string> Console = new ConcurrentQueue<string>();
        public static readonly List<MonoBehaviour> Behaviours = new List<MonoBehaviour>();
        public static readonly List<string> Drawn = new List<string>();
        public static UnityEditor.EditorWindow Window;
        public static string Pressed;

        public static T OnMainThread<T>(T value) =>
            Environment.CurrentManagedThreadId == MainThread ? value : throw new InvalidOperationException("not the main thread");

        /// <summary>Calls the static methods of an assembly that have this attribute.</summary>
        public static void RunAll<T>(string assembly) where T : Attribute
        {
            var methods = Assembly.Load(assembly).GetTypes().SelectMany(type => type.GetMethods(Any | BindingFlags.Static));
            foreach (var method in methods.Where(method => method.GetCustomAttribute<T>() != null))
                method.Invoke(null, null);
        }

        public static void Send(object target, string message) =>
            target?.GetType().GetMethod(message, Any | BindingFlags.Instance)?.Invoke(target, null);

        public static void Broadcast(string message) => Behaviours.ToList().ForEach(each => Send(each, message));
    }
}
