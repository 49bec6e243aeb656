# A game in Godot 3 that streams one answer, and prints the words that it showed.
extends SceneTree

const ASKED = {
	"model": "smol",
	"stream": true,
	"max_tokens": 6,
	"messages": [{"role": "user", "content": "When do we sail?"}],
}

var client = HTTPClient.new()
var has_asked = false
var stream = PoolByteArray()


func _initialize():
	client.connect_to_host("127.0.0.1", int(OS.get_environment("RELAY_PORT")))


func _idle(_delta):
	OS.delay_msec(5)
	client.poll()
	match client.get_status():
		HTTPClient.STATUS_RESOLVING, HTTPClient.STATUS_CONNECTING, HTTPClient.STATUS_REQUESTING:
			pass
		HTTPClient.STATUS_BODY:
			stream.append_array(client.read_response_body_chunk())
		HTTPClient.STATUS_CONNECTED:
			if has_asked:
				show_answer()
			else:
				ask()
		_:
			show_answer()


func ask():
	var headers = ["Content-Type: application/json", "X-Tryll-Character: Odile"]
	client.request(HTTPClient.METHOD_POST, "/v1/chat/completions", headers, to_json(ASKED))
	has_asked = true


func show_answer():
	var words = ""
	for line in stream.get_string_from_utf8().split("\n"):
		if line.begins_with("data: {"):
			for choice in parse_json(line.trim_prefix("data: ")).choices:
				if choice.delta.get("content"):
					words += choice.delta.content
	print("shown: ", to_json(words))
	quit()
