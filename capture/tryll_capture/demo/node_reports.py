"""What each simulated node reports, in the shape of Tryll's `debug_info`."""

import json
import re
from itertools import takewhile
from operator import eq

from tryll_capture.demo.story import INTENTS, LORE, MODEL, TOOLS, Npc, ScriptedCall
from tryll_protocol.tryll.wire.message import Payload

INTENT_THRESHOLD = 0.4
SAMPLING = {"model_name": MODEL, "temperature": 0.7, "top_p": 0.9, "top_k": 40, "max_tokens": 128}


def tokens_of(text: str) -> list[str]:
    """A stand-in for a tokenizer: each word or mark, with the space before it."""
    return re.findall(r"\s*(?:[\w']+|\S)", text)


class NodeContext:
    """One model node's KV cache, and the counters that add up over its life."""

    def __init__(self) -> None:
        self._cached: list[str] = []
        self._perf = {"eval_ms": 0.0, "eval_tokens": 0, "prompt_eval_ms": 0.0}
        self._prompt_tokens = self.decoded = self.reused = 0

    def read(self, prompt: list[Payload]) -> None:
        tokens = [
            token
            for message in prompt
            for token in ("<start>", message["role"], *tokens_of(message["content"]), "<end>")
        ]
        self.reused = sum(takewhile(bool, map(eq, self._cached, tokens)))
        self.decoded = len(tokens) - self.reused
        self._prompt_tokens += self.decoded
        self._cached = tokens

    def wrote(self, tokens: list[str], prefill_s: float, decode_s: float, tools: int) -> Payload:
        """The `engine` section, once the model has written `tokens`."""
        self._cached += ["<start>", "assistant", *tokens]
        self._perf["prompt_eval_ms"] += prefill_s * 1000
        self._perf["eval_ms"] += decode_s * 1000
        self._perf["eval_tokens"] += len(tokens)
        perf = self._perf | {"prompt_eval_tokens": self._prompt_tokens}
        prefill = {
            "backend_us": round(prefill_s * 1e6),
            "chunk_count": 1,
            "tokens_decoded": self.decoded,
            "tokens_reused": self.reused,
        }
        return {
            "chat_turn": {"has_grammar": tools > 0, "has_turn": True, "tool_count": tools},
            "llama_perf": {key: round(value, 3) for key, value in perf.items()},
            "scheduler": {"enabled": True, "last_sync": {"prefill": prefill}},
        }


def retrieval(npc: Npc, query: str, nearest: dict[str, float]) -> Payload:
    nearest = {key: distance for key, distance in nearest.items() if key not in npc.missing_lore}
    results = [
        {"distance": distance, "id": key, "text": LORE[key]}
        for key, distance in nearest.items()
        if distance <= npc.threshold
    ]
    return {
        "input": {"query": query},
        "output": {"results": results},
        "parameters": {
            "embedded_string_storage": "saltmere/lore.json",
            "filtered_count": len(nearest) - len(results),
            "raw_result_count": len(nearest),
            "result_count": len(results),
            "retrieval_mode": "Dense",
            "source": "lore",
            "threshold": npc.threshold,
            "top_k": 3,
        },
    }


def classification(query: str, nearest: dict[str, float]) -> Payload:
    verdict: Payload = {"not_found_reason": "no_results"}
    if nearest:
        (intent, distance), (second, further), *_ = nearest.items()
        margin = round(further - distance, 4)
        verdict = {
            "runner_up": {"distance": further, "intent": second, "margin": margin},
            "topk": [
                {"distance": nearest[name], "intent": name, "rank": rank}
                for rank, name in enumerate(nearest)
            ],
            "winner": {
                "distance": distance,
                "id": f"{intent}_1",
                "index": list(INTENTS).index(intent),
                "intent": intent,
                "text": INTENTS[intent],
            },
        }
    return {
        "input": {"query": query},
        "output": {"classification": verdict},
        "parameters": {
            "embedded_string_storage": "saltmere/intents.json",
            "metadata_field": "intent",
            "notify_client": "OnFound",
            "threshold": INTENT_THRESHOLD,
        },
    }


def tool_parameters() -> Payload:
    lines = []
    for name, (description, parameters) in TOOLS.items():
        signature = ", ".join(f"{key}: string" for key in parameters)
        lines.append(f"{name}({signature}) - {description}")
        lines += [f"  {key} - {meaning}" for key, meaning in parameters.items()]
    offered = {"mode": "detect_only", "tool_count": len(TOOLS), "tools": lines}
    return SAMPLING | {"seed": 42, "disposition": "await_result"} | offered


def model_call(call: ScriptedCall, call_id: str) -> Payload:
    return {"arguments_json": json.dumps(call.arguments), "id": call_id, "name": call.tool}


def tool_components(call: ScriptedCall, call_id: str, result: str) -> list[Payload]:
    about = {"call_id": call_id, "tool_name": call.tool}
    arguments = {f"arg.{key}": value for key, value in call.arguments.items()}
    return [
        {"_type": "ToolCallRecord", **arguments, **about, "disposition": "await_result"},
        {"_type": "ToolResultComponent", **about, "text": result},
    ]


def knowledge_component(results: list[Payload]) -> Payload:
    chunks = {
        f"chunks[{index:03}].{key}": f"{value:.4f}" if key == "distance" else value
        for index, result in enumerate(results)
        for key, value in result.items()
    }
    return {"_type": "KnowledgeComponent", **chunks, "source": "lore"}


def slot_component(name: str, text: str) -> Payload:
    return {"_type": "SlotComponent", "name": name, "producer": name, "text": text}
