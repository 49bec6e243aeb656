"""The built-in schema: every message's name and ids, and the tables of a conversation.

Node parameters, snapshots and the like move between releases, so they come from the user's
own install. A layout lists fields in slot order as `name:type`, where `[type]` is a vector,
`=x` a default and `!` required. `_` skips a slot, and `...` says that there are more fields.
"""

from msgspec.structs import replace

from tryll_protocol.tryll.schema.marks import Marks, with_marks
from tryll_protocol.tryll.schema.model import (
    SCALARS,
    Direction,
    Field,
    Member,
    MessageType,
    Schema,
    Table,
)

R = "request_id:u64"
RA = f"{R} agent_id:u64"
RV = f"{R} voice_input_id:u64"

_CLIENT = {
    2: ("CreateSessionRequest",
        f"{R} game_name:string locale:string model_config:SessionModelConfig"),
    4: ("CreateAgentRequest",
        f"{R} graph:GraphDescription default_model_name:string enable_diagnostics:bool"
        " maintain_dialogue_history:bool=1 variables:[AgentVariable]"
        " kv_cache_initialization:AgentKvCacheInitialization workload:AgentWorkload"
        " voice:VoiceProfile"),
    6: ("SendMessageRequest", f"{RA} text:string"),
    7: ("DestroyAgentRequest", RA),
    14: ("DownloadModelRequest", f"{R} model_name:string"),
    19: ("DestroyStringStorageRequest", f"{R} ..."),
    23: ("UnloadModelRequest", f"{R} ..."),
    26: ("DestroyEmbeddedStringStorageRequest", f"{R} ..."),
    27: ("ChangeAgentParamRequest", f"{RA} ..."),
    28: ("CreateVoiceInputRequest", f"{R} _ format:WireAudioFormat ..."),
    30: ("BeginUtteranceRequest", f"{RV} auto_finish_on_silence:bool=1 max_utterance_ms:u32=60000"),
    31: ("AudioBuffer", "voice_input_id:u64 pcm:[u8]"),
    32: ("EndUtteranceRequest", RV),
    33: ("CancelUtteranceRequest", RV),
    35: ("DestroyVoiceInputRequest", f"{RV} ..."),
    38: ("DeleteModelRequest", f"{R} ..."),
    41: ("CancelRequest", f"{RA} mode:CancelMode"),
    42: ("ResumeAgentRequest", f"{RA} resume_node:string tool_results:[ToolResult]"),
    43: ("UpdateAgentVariablesRequest", f"{RA} updates:[VariableUpdate]!"),
    44: ("GetAgentVariablesRequest", f"{RA} ..."),
    56: ("SetInferenceThrottle", "throttle:f32"),
    57: ("SetSessionLocaleRequest", f"{R} ..."),
    95: ("SetAgentVoiceRequest", f"{RA} ..."),
    96: ("SetAgentDeliveryModeRequest", f"{RA} ..."),
}  # fmt: skip

_SERVER = {
    1: ("ConnectionReady",
        "protocol_version:u32 codegen_fingerprint:string exe_path:string build_config:string"
        " version:string run_id:string managed:bool idle_timeout_seconds:u32 mode:string"),
    3: ("CreateSessionResponse", f"{R} session_id:u64"),
    5: ("CreateAgentResponse", RA),
    8: ("AnswerText", f"{RA} text:string is_delta:bool is_final:bool node_name:string"),
    9: ("TurnComplete", f"{RA} status:TurnStatus debug_info:string tokens_generated:u32"),
    10: ("ErrorResponse", f"{R} code:u32 message:string agent_id:u64"),
    11: ("Ack", f"{RA} warning:string"),
    15: ("DownloadProgress",
         f"{R} model_name:string bytes_downloaded:u64 total_bytes:u64 percent:f32"),
    16: ("DownloadComplete", f"{R} model_name:string success:bool error:string"),
    20: ("NodeEvent", f"{RA} node_name:string event_type:string kv_pairs:[NodeParam]"),
    29: ("CreateVoiceInputResponse", RV),
    34: ("WireTranscriptUpdate",
         "voice_input_id:u64 text:string kind:TranscriptUpdateKind audio_ms_consumed:u32"),
    36: ("TtsAudioFormatFrame", f"{RA} format:WireAudioFormat node_name:string"),
    37: ("TtsAudioFrame", f"{RA} pcm:[u8] node_name:string"),
    45: ("GetAgentVariablesResponse", f"{R} ..."),
    94: ("TtsVisemeFrame", f"{RA} node_name:string events:VisemeEventList"),
}  # fmt: skip

# XRequest has the ordinal given and XResponse the next. Only their ids are known.
_PAIRS = {
    RA: {
        46: "PrefillAgentKvCache", 48: "EvictAgentKvCache", 50: "GetAgentKvCacheStatus",
        52: "AppendInteractions", 54: "RemoveInteractionsFromEnd", 58: "ExportDialog",
        60: "ImportDialog", 90: "SaveDialog", 92: "LoadDialog",
    },
    R: {
        12: "ListModels", 17: "CreateStringStorage", 21: "LoadModel",
        24: "CreateEmbeddedStringStorage", 39: "DebugCommand", 62: "GetMemoryConsumption",
        64: "EnsureMutableKb", 66: "EnumerateMutableKbs", 68: "MutableKbWrite",
        70: "MutableKbDelete", 72: "MutableKbClear", 74: "MutableKbQuery", 76: "MutableKbGet",
        78: "MutableKbList", 80: "MutableKbStats", 82: "ExportMutableKb", 84: "ImportMutableKb",
        86: "SaveGameMemory", 88: "LoadGameMemory",
    },
}  # fmt: skip

_TABLES = {
    "GraphDescription": "nodes:[NodeDescription] start_node:string",
    "NodeDescription": "name:string _ params:NodeParams",
    "ToolCallParams": "_ _ _ _ _ tools:[ToolDefinition] ...",
    "ToolDefinition": "name:string description:string parameters:[ToolParamDefinition]",
    "ToolParamDefinition": "name:string type:string description:string",
    "ToolResult": "call_id:string result:string",
    "NodeParam": "key:string value:string",
    "WireAudioFormat": "sample_rate:u32 channels:u16 bits_per_sample:u16",
    "VisemeEventList": "events:[VisemeEvent]",
    "VisemeEvent": "sample_offset:u32 viseme:WireViseme weight:f32=1",
    "VariableUpdate": "name:string! op:VariableOp _ value:VariableValue",
    "AgentVariable": "name:string! _ value:VariableValue allow_output_substitution:bool",
    "VarInt": "v:i64",
    "VarFloat": "v:f64",
    "VarString": "v:string",
    "VarBool": "v:bool",
    "VarStringSet": "v:[string]",
}

_ENUMS = {
    "TurnStatus": "Success Error Cancelled PauseTimedOut",
    "CancelMode": "StopAndKeep StopAndDiscard",
    "TranscriptUpdateKind": "SpeechStart Partial SegmentFinal UtteranceFinal",
    "AgentKvCacheInitialization": "AllocateOnly Prefill DeferAllocation",
    "AgentWorkload": "Interactive Background",
    "VariableOp": "Assign AddToSet RemoveFromSet Reset",
    "WireViseme": "sil PP FF TH DD kk CH SS nn RR aa E ih oh ou",
}

_NODES = (
    "Generate RegexGuardrail CannedResponse ToolCall Retrieve Instruction ClassifyIntent"
    " ClassifyIntentLLM IntentToInstruction GenerateAndSpeak Speak Pause Transform Branch"
    " WriteToMemory Summarize ClassifyAttributesLLM"
)
_UNIONS = {
    "VariableValue": ["VarInt", "VarFloat", "VarString", "VarBool", "VarStringSet"],
    "NodeParams": [f"{node}Params" for node in _NODES.split()],
}

_BULK = {
    "CreateStringStorageRequest CreateEmbeddedStringStorageRequest": "strings keys",
    "TtsVisemeFrame": "events.events",
    "ExportDialogResponse ImportDialogRequest": "snapshot.interactions snapshot.projection_windows",
    "ExportMutableKbResponse ImportMutableKbRequest": "snapshot.records",
    "SaveGameMemoryRequest SaveGameMemoryResponse LoadGameMemoryRequest LoadGameMemoryResponse":
        "stores",
}  # fmt: skip


def _field(slot: int, word: str) -> Field:
    name, _, spec = word.partition(":")
    declared, _, default = spec.rstrip("!").partition("=")
    item = declared.strip("[]")
    if item in SCALARS or item == "string":
        kind, ref = item, ""
    else:
        kind, ref = "u8" if item in _ENUMS else "union" if item in _UNIONS else "table", item
    vector, required = declared != item, spec.endswith("!")
    return Field(name, slot, kind, ref, vector, int(default or 0), required)


def _table(layout: str) -> Table:
    words = layout.split()
    fields = (_field(slot, word) for slot, word in enumerate(words) if ":" in word)
    return Table(tuple(fields), partial="..." in words)


def _messages() -> dict[int, tuple[str, str, Direction]]:
    found: dict[int, tuple[str, str, Direction]] = {}
    found |= {ordinal: (name, layout, "out") for ordinal, (name, layout) in _CLIENT.items()}
    found |= {ordinal: (name, layout, "in") for ordinal, (name, layout) in _SERVER.items()}
    for ids, stems in _PAIRS.items():
        for ordinal, stem in stems.items():
            found[ordinal] = (f"{stem}Request", f"{ids} ...", "out")
            found[ordinal + 1] = (f"{stem}Response", f"{ids} ...", "in")
    return dict(sorted(found.items()))


_MESSAGES = _messages()
_LAYOUTS = {name: layout for name, layout, _ in _MESSAGES.values()} | _TABLES

CORE_MARKS = Marks(
    direction={name: direction for name, _, direction in _MESSAGES.values()},
    coalesce={
        "AnswerText": "concat",
        "AudioBuffer": "sum",
        "TtsAudioFrame": "sum",
        "TtsVisemeFrame": "sum",
        "DownloadProgress": "last",
    },
    bulk=tuple(
        f"{message}.{path}"
        for messages, paths in _BULK.items()
        for message in messages.split()
        for path in paths.split()
    ),
)

CORE = with_marks(
    Schema(
        messages={ordinal: MessageType(name, name) for ordinal, (name, *_) in _MESSAGES.items()},
        tables={name: _table(layout) for name, layout in _LAYOUTS.items()},
        enums={name: dict(enumerate(values.split())) for name, values in _ENUMS.items()},
        unions={
            name: {tag: Member(member, member) for tag, member in enumerate(members, 1)}
            for name, members in _UNIONS.items()
        },
        version=29,
        fingerprint="b5fd85e0d11e",
    ),
    CORE_MARKS,
)

_IDS = ("request_id", "agent_id", "voice_input_id")
IDS_ONLY = replace(
    CORE,
    tables={
        name: Table(tuple(field for field in table.fields if field.name in _IDS), partial=True)
        for name, table in CORE.tables.items()
    },
)
"""What is least likely to have moved in a protocol that we do not know."""
