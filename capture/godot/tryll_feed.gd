# Records a model that runs in the game's own process, for
#     tryll-capture run --connect ws://127.0.0.1:9300
# Add this script as an autoload. docs/game-feed.md has an example.
#
# Any thread may call it. Calls only add to a bounded queue, which _process empties to one recorder
# at a time without waiting for the network. Each run of messages that did not fit becomes one gap.
# Each connection is a whole session: it is told the hello, each character and the tags before it
# needs them.
#
# It keeps to the syntax that Godot 3 and 4 share, so it has no type hints.
extends Node

const HANDSHAKE_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
const HANDSHAKE_USEC = 2000000
const MAX_HEAD_BYTES = 8192
const FRAME_BUDGET_USEC = 1000
const TEXT_FRAME = 0x81

var port = 9300
var capacity = 4000000  # How many characters of JSON may wait for the recorder.
var enabled = OS.is_debug_build()  # A release build opens no port unless this is set.

var _is_godot_4 = Engine.get_version_info().major >= 4
var _clock = Engine.get_singleton("Time" if _is_godot_4 else "OS")

# Shared between threads.
var _lock = Mutex.new()
var _queue = []
var _queued_size = 0
var _last_request_id = 1
var _characters = {}
var _tags = {}
var _tags_message = ""

# The main thread's.
var _server = null
var _recorder = null


class Recorder:
	var socket
	var accepted_at
	var head = ""
	var is_open = false  # The handshake is over.
	var is_leaving = false  # It is dropped once `unsent` has gone.
	var unsent = null
	var introduced = {}
	var tags_message = ""


# One answer of a character, until end(), cancel() or fail(). Calls after that are ignored.
class Turn:
	const NODE = "generate"
	const INFERENCE_FAILED = 4001

	var _feed
	var _character
	var _request_id
	var _began
	var _prompt = []
	var _answer = ""
	var _tokens = 0
	var _first_token_ms = 0
	var _ended = false

	func _init(feed, character, input):
		_feed = feed
		_character = character
		_request_id = feed._next_request_id()
		_began = feed._now()
		_send("SendMessageRequest", _request_id, {"text": str(input)})

	# Adds one message of the prompt, such as ("system", "You are Maren.").
	func prompt(role, content):
		_prompt.append({"role": str(role), "content": str(content)})

	# The next piece of the answer.
	func token(text):
		if _tokens == 0:
			_first_token_ms = (_feed._now() - _began) / 1000.0
		_tokens += 1
		_answer += str(text)
		_send("AnswerText", _request_id, {"text": str(text), "is_delta": true, "node_name": NODE})

	# The model called a tool. Give the result if the game passed one back to the model.
	func tool_call(tool_name, arguments_json, result = null):
		var resume_id = _feed._next_request_id()
		var call_id = "call-%d" % resume_id
		var pairs = [
			{"key": "call_id", "value": call_id},
			{"key": "tool_name", "value": str(tool_name)},
			{"key": "arguments_json", "value": str(arguments_json)},
			{"key": "disposition", "value": "notify" if result == null else "await_result"},
		]
		var event = {"node_name": NODE, "event_type": "tool_call", "kv_pairs": pairs}
		_send("NodeEvent", _request_id, event)
		if result != null:
			var results = [{"call_id": call_id, "result": str(result)}]
			_send("ResumeAgentRequest", resume_id, {"tool_results": results})
			_send("Ack", resume_id, {})

	func end():
		_complete("Success")

	# The player or the game cut the answer short.
	func cancel():
		_complete("Cancelled")

	func fail(reason):
		_send("ErrorResponse", _request_id, {"code": INFERENCE_FAILED, "message": str(reason)})
		_complete("Error")

	# The report has the shape of Tryll's diagnostics. Its times hold even if it waits in the queue.
	func _complete(status):
		var seconds = (_feed._now() - _began) / 1000000.0
		var diagnostics = {
			"parameters": {"model_name": _character.model},
			"input": {"prompt": _prompt},
			"output": {"text": _answer},
		}
		var node = {
			"_type": "GenerateNode",
			"name": NODE,
			"exit_route": "default",
			"duration_s": seconds,
			"diagnostics": diagnostics,
		}
		var report = {
			"schema_version": 2,
			"status": status.to_lower(),
			"duration_s": seconds,
			"time_to_first_token_ms": _first_token_ms,
			"nodes": [node],
		}
		var ending = {"status": status, "tokens_generated": _tokens, "debug_info": report}
		_send("TurnComplete", _request_id, ending)
		_ended = true

	func _send(type, request_id, payload):
		if not _ended:
			payload["request_id"] = request_id
			payload["agent_id"] = _character.id
			_feed._enqueue(type, payload, _character)


func _init():
	# Keep sending while the game is paused, as it often is in a dialogue.
	if _is_godot_4:
		set("process_mode", 3)  # PROCESS_MODE_ALWAYS
	else:
		set("pause_mode", 2)  # PAUSE_MODE_PROCESS


func _process(_delta):
	if enabled and _server == null:
		_listen()
	if enabled:
		_serve(_now() + FRAME_BUDGET_USEC)


func _exit_tree():
	if _server != null:
		_serve(_now() + 100 * FRAME_BUDGET_USEC)  # The game's last words.
		_server.stop()
	_server = null
	_recorder = null


# The player has said `input` to a character. Gives a Turn.
func begin_turn(character, input, model = ""):
	return Turn.new(self, _character(str(character), str(model)), input)


# A bookmark at this moment.
func mark(text):
	_enqueue("LogMarker", {"text": str(text)}, null)


# Tags the turns that begin from now on. An empty value removes the tag.
func tag(key, value):
	_lock.lock()
	_tags[str(key)] = str(value)
	_tags_message = _encode("LogTags", {"tags": _tags})
	_lock.unlock()


func _now():
	return _clock.call("get_ticks_usec")


func _next_request_id():
	_lock.lock()
	_last_request_id += 1
	var request_id = _last_request_id
	_lock.unlock()
	return request_id


func _character(label, model):
	var key = _json([label, model])
	var request_id = _next_request_id()
	_lock.lock()
	if not _characters.has(key):
		var id = _characters.size() + 1
		var definition = {
			"request_id": request_id, "default_model_name": model, "enable_diagnostics": true
		}
		var messages = [
			_encode("CreateAgentRequest", definition),
			_encode("CreateAgentResponse", {"request_id": request_id, "agent_id": id}),
			_encode("LogLabel", {"agent_id": id, "text": label}),
		]
		_characters[key] = {"id": id, "model": model, "messages": messages}
	var character = _characters[key]
	_lock.unlock()
	return character


# The queue


func _enqueue(type, payload, character):
	if not enabled:
		return
	var text = _encode(type, payload)
	_lock.lock()
	if _queued_size + text.length() <= capacity:
		_queued_size += text.length()
		_queue.append({"text": text, "character": character, "tags_message": _tags_message})
	elif _queue.size() > 0 and _queue.back().has("missed"):
		var gap = _queue.back()
		gap["missed"] += 1
	else:
		_queue.append({"missed": 1})
	_lock.unlock()


# The oldest message, after whatever this recorder must be told first. Empty if there is none.
func _dequeue():
	_lock.lock()
	var message = _queue.pop_front()
	if message != null and message.has("text"):
		_queued_size -= message.text.length()
	_lock.unlock()
	if message == null:
		return []
	if message.has("missed"):
		return [_encode("LogCaptureGap", {"reason": "overflow", "missed": message.missed})]

	var texts = []
	if message.tags_message != _recorder.tags_message:
		_recorder.tags_message = message.tags_message
		texts.append(message.tags_message)
	if message.character != null and not _recorder.introduced.has(message.character.id):
		_recorder.introduced[message.character.id] = true
		texts += message.character.messages
	return texts + [message.text]


# The WebSocket (RFC 6455). Godot's own server cannot see a request's Origin.


func _listen():
	if _is_godot_4:
		_server = ClassDB.call("instantiate", "TCPServer")
	else:
		_server = ClassDB.call("instance", "TCP_Server")
	if _server.listen(port, "127.0.0.1") != OK:
		push_warning("tryll-capture: nothing is recorded, since port %d cannot be used" % port)
		enabled = false


func _serve(deadline):
	if _recorder == null and _server.is_connection_available():
		_recorder = Recorder.new()
		_recorder.socket = _server.take_connection()
		_recorder.socket.set_no_delay(true)
		_recorder.accepted_at = _now()
	if _recorder != null and not (_read() and _write(deadline)):
		_recorder.socket.disconnect_from_host()
		_recorder = null


# False if the connection is over.
func _read():
	if _is_godot_4:
		_recorder.socket.poll()
	var received = _recorder.socket.get_partial_data(MAX_HEAD_BYTES)
	if received[0] != OK:
		return false
	if _recorder.is_open:  # The recorder sends nothing until it leaves.
		return received[1].size() == 0
	_recorder.head += received[1].get_string_from_ascii()
	if "\r\n\r\n" in _recorder.head:
		_answer_handshake()
		return true
	var is_slow = _now() - _recorder.accepted_at > HANDSHAKE_USEC
	return not is_slow and _recorder.head.length() < MAX_HEAD_BYTES


func _answer_handshake():
	var headers = {}
	for line in _recorder.head.split("\r\n"):
		var parts = line.split(":", true, 1)
		if parts.size() == 2:
			headers[parts[0].strip_edges().to_lower()] = parts[1].strip_edges()

	_recorder.is_open = true
	if headers.has("origin"):  # Every browser sends it, and no page can leave it out.
		_refuse("403 Forbidden")
	elif not headers.has("sec-websocket-key"):
		_refuse("426 Upgrade Required")
	else:
		_accept(headers["sec-websocket-key"])
		# `doctor` wants the hello alone, and must not use up the queue.
		_recorder.is_leaving = headers.has("x-tryll-probe")


func _refuse(status):
	_recorder.unsent = _utf8("HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" % status)
	_recorder.is_leaving = true


func _accept(key):
	var proof = Marshalls.raw_to_base64((key + HANDSHAKE_GUID).sha1_buffer())
	var head = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
	var game = str(ProjectSettings.get_setting("application/config/name"))
	var opening = [
		_encode("ConnectionReady", {"mode": "feed"}),
		_encode("CreateSessionRequest", {"request_id": 1, "game_name": game}),
		_encode("CreateSessionResponse", {"request_id": 1, "session_id": 1}),
	]
	_recorder.unsent = _utf8(head + "Sec-WebSocket-Accept: %s\r\n\r\n" % proof) + _frames(opening)


# Sends until the queue is empty, the socket is full or the time is up. False if it is over.
func _write(deadline):
	while _recorder.is_open:
		if _recorder.unsent == null:
			if _recorder.is_leaving:
				return false
			var texts = _dequeue()
			if texts.size() == 0:
				break
			_recorder.unsent = _frames(texts)
		var sent = _recorder.socket.put_partial_data(_recorder.unsent)
		if sent[0] != OK:
			return false
		_recorder.unsent = _after(_recorder.unsent, sent[1])
		if _recorder.unsent != null or _now() > deadline:
			break
	return true


func _frames(texts):
	var frames = StreamPeerBuffer.new()
	frames.big_endian = true
	for text in texts:
		var payload = _utf8(text)
		frames.put_u8(TEXT_FRAME)
		if payload.size() < 126:
			frames.put_u8(payload.size())
		elif payload.size() <= 0xFFFF:
			frames.put_u8(126)
			frames.put_u16(payload.size())
		else:
			frames.put_u8(127)
			frames.put_u64(payload.size())
		frames.put_data(payload)
	return frames.data_array


# What follows the first `count` bytes, or null if nothing does.
func _after(bytes, count):
	if count == bytes.size():
		return null
	return bytes.slice(count) if _is_godot_4 else bytes.subarray(count, -1)


func _utf8(text):
	return text.to_utf8_buffer() if _is_godot_4 else text.to_utf8()


# JSON. Godot's own writer leaves most control characters unescaped, which is not JSON.


func _encode(type, payload):
	return _json({"type": type, "payload": payload})


func _json(value):
	var parts = ""
	match typeof(value):
		TYPE_DICTIONARY:
			for key in value:
				parts += "," + _quote(key) + ":" + _json(value[key])
			return "{" + parts.trim_prefix(",") + "}"
		TYPE_ARRAY:
			for item in value:
				parts += "," + _json(item)
			return "[" + parts.trim_prefix(",") + "]"
		TYPE_STRING:
			return _quote(value)
	return str(value).to_lower()  # A number or a bool.


func _quote(text):
	text = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
	if text.strip_escapes() != text:
		for code in range(1, 32):
			text = text.replace(char(code), "\\u%04x" % code)
	return '"' + text + '"'
