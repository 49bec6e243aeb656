# A Godot game that does what the test says. Game.cs is its twin, and describes the commands.
extends SceneTree

var test = StreamPeerTCP.new()
var unread = ""
var feed
var turns = {}


func _initialize():
	test.connect_to_host("127.0.0.1", int(OS.get_cmdline_args()[-1]))
	test.set_no_delay(true)
	paused = true  # As in a dialogue.


func _idle(_delta):
	if test.get_status() == StreamPeerTCP.STATUS_CONNECTING:
		return false
	var received = test.get_partial_data(65536)
	unread += received[1].get_string_from_ascii()
	if unread.ends_with("\n"):
		var words = []
		for word in unread.trim_suffix("\n").split("\t"):
			words.append(word.percent_decode())
		unread = ""
		test.put_data((run(words) + "\n").to_ascii())
	return received[0] != OK


func run(words):
	match words[0]:
		"feed":
			feed = load("res://tryll_feed.gd").new()
			feed.port = int(words[1])
			feed.capacity = int(words[2])
			feed.enabled = true
			root.add_child(feed)
			feed._process(0)
			return "listening" if feed.enabled else ""
		"begin":
			turns[words[1]] = feed.begin_turn(words[1], words[2], "smol")
		"prompt":
			turns[words[1]].prompt(words[2], words[3])
		"token":
			turns[words[1]].token(words[2])
		"token by char":
			for letter in words[2]:
				turns[words[1]].token(letter)
		"tool":
			turns[words[1]].tool_call(words[2], words[3], words[4] if words.size() > 4 else null)
		"end":
			turns[words[1]].end()
		"cancel":
			turns[words[1]].cancel()
		"fail":
			turns[words[1]].fail(words[2])
		"mark":
			feed.mark(words[1])
		"tag":
			feed.tag(words[1], words[2])
		"flood":
			var turn = feed.begin_turn("Old Pell", "Tell me all.")
			for _each in range(int(words[1])):
				turn.token("a".repeat(int(words[2])))
			turn.cancel()
		"close":
			feed.free()
	return ""
