using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Runtime.Serialization.Json;
using System.Text;
using System.Xml;
using System.Xml.Linq;

namespace TryllCapture
{
    /// <summary>A JSON object to be written. .NET Standard 2.1 has no writer of plain values.</summary>
    internal sealed class Json : Dictionary<string, object>
    {
        /// <summary>Each key becomes a child element. Throws XmlException.</summary>
        public static XElement Parse(byte[] utf8)
        {
            using var reader = JsonReaderWriterFactory.CreateJsonReader(utf8, XmlDictionaryReaderQuotas.Max);
            return XElement.Load(reader);
        }

        public override string ToString()
        {
            var text = new StringBuilder();
            Write(text, this);
            return text.ToString();
        }

        static void Write(StringBuilder text, object value)
        {
            var separator = "";
            switch (value)
            {
                case null:
                case string _:
                    Quote(text, (string)value ?? "");
                    break;
                case bool flag:
                    text.Append(flag ? "true" : "false");
                    break;
                case IDictionary members:
                    text.Append('{');
                    foreach (DictionaryEntry member in members)
                    {
                        Quote(text.Append(separator), (string)member.Key);
                        Write(text.Append(':'), member.Value);
                        separator = ",";
                    }
                    text.Append('}');
                    break;
                case IEnumerable items:
                    text.Append('[');
                    foreach (var item in items)
                    {
                        Write(text.Append(separator), item);
                        separator = ",";
                    }
                    text.Append(']');
                    break;
                default: // A number, which the player's language must not give a decimal comma.
                    text.Append(Convert.ToString(value, CultureInfo.InvariantCulture));
                    break;
            }
        }

        static void Quote(StringBuilder text, string value)
        {
            text.Append('"');
            foreach (var character in value)
            {
                if (character < ' ' || character == '"' || character == '\\')
                    text.Append("\\u").Append(((int)character).ToString("x4"));
                else
                    text.Append(character);
            }
            text.Append('"');
        }
    }
}
