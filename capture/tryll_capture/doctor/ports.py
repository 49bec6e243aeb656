"""Is the relay's port free, and is the right server behind it?"""

from collections.abc import Iterator

from tryll_capture.doctor.diagnosis import OR_SNIFF, Diagnosis, fault
from tryll_capture.doctor.probe import TIMEOUT_S, ProbeResult, probe
from tryll_capture.project import SchemaSetup
from tryll_capture.system.address import Endpoint, is_loopback, listen_socket
from tryll_protocol.errors import TryllError
from tryll_protocol.tryll.wire.message import Message

_START_SERVER = (
    "give `run` the options `--launch auto --project DIR`, or start"
    " `tryll_server.exe --port {port}` yourself, or correct --upstream"
)


def same_place(one: Endpoint, other: Endpoint) -> bool:
    same_host = one.host == other.host or (_is_here(one) and _is_here(other))
    return same_host and one.port == other.port


def check_listen(listen: Endpoint) -> tuple[Diagnosis, ProbeResult | None]:
    """For when our daemon does not hold the port. Also gives the answer of a program that does."""
    try:
        listen_socket(listen).close()
    except TryllError as error:
        holder = probe(_dialable(listen)) if _is_here(listen) else ProbeResult()
        if holder.hello:
            taken = Diagnosis(
                "fault",
                "port",
                f"a Tryll server, or a relay with another journal, already has {listen}, so the"
                " port is taken and the game bypasses this journal",
                "close the editor's Tryll windows, stop Play and wait 60 s for its server to exit"
                f" (for another relay, give its --journal); {OR_SNIFF}",
            )
            return taken, holder
        return fault("port", str(error)), holder
    return Diagnosis("ok", "port", f"{listen} is free for the relay"), None


def check_upstream(
    upstream: Endpoint, answer: ProbeResult, setup: SchemaSetup, *, will_launch: bool
) -> Iterator[Diagnosis]:
    if answer.hello:
        yield from _check_hello(upstream, answer.hello, setup)
        if will_launch:
            text = f"a server already has {upstream.authority}, where `run` is to launch one"
            yield Diagnosis("fault", "server", text, "stop it, or leave out --launch")
    elif answer.wants_login:
        yield _needs_login("server", upstream)
    elif answer.failure and will_launch:
        yield Diagnosis("note", "server", f"nothing is at {upstream} until `run` launches it")
    elif answer.failure:
        cure = _START_SERVER.format(port=upstream.port)
        yield Diagnosis("fault", "server", f"no server at {upstream}: {answer.failure}", cure)
    else:
        # Only on TCP is the server bound to speak first.
        yield Diagnosis(
            "fault" if upstream.scheme == "tcp" else "note",
            "server",
            f"what listens at {upstream} sent no Tryll hello within {TIMEOUT_S:g} s",
            "check that --upstream has the Tryll server's port and scheme; its own is tcp://",
        )


def check_feed(feed: Endpoint, setup: SchemaSetup) -> Iterator[Diagnosis]:
    answer = probe(feed)
    if answer.hello:
        yield from _check_hello(feed, answer.hello, setup)
    elif answer.wants_login:
        yield _needs_login("feed", feed)
    elif answer.failure:
        cure = "start the game or bridge that serves it, or correct --connect"
        yield Diagnosis("fault", "feed", f"no feed at {feed}: {answer.failure}", cure)
    else:
        yield Diagnosis("ok", "feed", f"{feed} accepts connections")


def _check_hello(server: Endpoint, hello: Message, setup: SchemaSetup) -> Iterator[Diagnosis]:
    protocol, schema = hello.id("protocol_version"), setup.schema
    version, theirs = (
        str(hello.payload.get(key, ""))[:260] for key in ("version", "codegen_fingerprint")
    )
    name = f"Tryll {version}" if version else "a Tryll server"
    yield Diagnosis("ok", "server", f"{name} answers at {server} with protocol {protocol}")
    if not schema.fits(protocol):
        yield Diagnosis(
            "fault",
            "version",
            f"protocol mismatch: the server speaks {protocol} and the schema is for"
            f" {schema.version}, so fields may be misread",
            "start the server that came with this plugin, whose client refuses any other"
            if setup.source and setup.project
            else "give --project or --schema for the server's version",
        )
    elif setup.source and theirs and schema.fingerprint not in ("", theirs):
        yield Diagnosis(
            "note",
            "version",
            f"the server's fingerprint is {theirs} and the schema's is {schema.fingerprint}",
            "if node parameters look wrong, use the server and the plugin of one release",
        )


def _needs_login(topic: str, endpoint: Endpoint) -> Diagnosis:
    text = f"{endpoint} is there but wants a login, so its version was not checked"
    return Diagnosis("note", topic, text, "put the login or token in its URL")


def _is_here(endpoint: Endpoint) -> bool:
    return is_loopback(endpoint.host) or endpoint.host in ("0.0.0.0", "::")


def _dialable(listen: Endpoint) -> Endpoint:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listen.host, listen.host)
    # Whatever we mean to serve there, the likeliest holder is a Tryll server.
    return Endpoint("tcp" if listen.scheme == "http" else listen.scheme, host, listen.port)
