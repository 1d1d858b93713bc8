import http.client
import socket
import struct
import time
from contextlib import closing, suppress

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.serve.servers import Server, eventually, message, request

GET = b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n"
HALF = b"POST /v1/models/light:predict HTTP/1.1\r\nHost: x\r\nContent-"
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
PREDICT = "/tensorflow.serving.PredictionService/Predict"
DATA, HEADERS, RESET, SETTINGS, PING = 0, 1, 3, 4, 6


@pytest.fixture(scope="module")
def server(exports):
    limits = ["--read-timeout", 1, "--idle-timeout", 4, "--timeout", 3, "--max-requests", 2]
    with Server(exports, *limits) as running:
        yield running


def connect(address):
    host, port = address.removeprefix("http://").split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def wait_until_dropped(server, *clients):
    """Reads nothing, which would help the server along."""
    ports = {client.getsockname()[1] for client in clients}
    process = psutil.Process(server.process.pid)

    def still_open():
        return {each.raddr.port for each in process.net_connections() if each.raddr} & ports

    eventually(still_open, 30)
    eventually(lambda: not still_open(), 60)
    for client in clients:
        client.close()


def frame(kind, flags=0, stream=0, body=b""):
    return len(body).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + body


def headers(path):
    fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "x"}
    fields |= {"te": "trailers", "content-type": "application/grpc"}
    block = "".join(f"\0{len(key):c}{key}{len(value):c}{value}" for key, value in fields.items())
    return frame(HEADERS, 4, 1, block.encode())


def test_connections_that_stop_half_way_are_dropped(server):
    greeting = PREFACE + frame(SETTINGS) + frame(SETTINGS, 1)
    beginnings = {
        server.url: [b"", HALF, GET + HALF, HALF + b"Length: 9\r\n\r\n{", GET],
        server.address: [b"", PREFACE[:9], greeting, greeting + headers(PREDICT)[:20]],
    }
    clients = []
    for address, forms in beginnings.items():
        for sent in forms:
            clients.append(connect(address))
            clients[-1].sendall(sent)
    wait_until_dropped(server, *clients)


@pytest.mark.parametrize("before", [b"", GET])
def test_trickling_headers_gains_no_time(server, before):
    with connect(server.url) as client, pytest.raises(ConnectionError):
        client.sendall(before + HALF)
        for _ in range(600):
            time.sleep(0.1)
            client.sendall(b"a")


def test_a_rest_client_that_takes_no_answers_is_dropped(server):
    client = connect(server.url)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    with suppress(ConnectionError):
        client.sendall(GET.replace(b"/health", b"/v1/models/light/metadata") * 1000)
    wait_until_dropped(server, client)


def test_grpc_calls_without_their_message_do_not_keep_others_out(server):
    def never():
        while not over:
            time.sleep(0.05)
        yield b""

    over = False
    paths = [PREDICT, "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"] * 12
    try:
        calls = [server.channel.stream_unary(path).future(never()) for path in paths]
        codes = {call.exception(60).code() for call in calls}
    finally:
        over = True
    assert codes - {grpc.StatusCode.RESOURCE_EXHAUSTED} == {grpc.StatusCode.CANCELLED}
    assert server.predict("", request())["version"] == 2


def test_a_grpc_call_whose_answer_is_not_taken_is_ended(server):
    """The client answers pings, but its window for data is zero."""
    body = message("", request()).SerializeToString()
    with connect(server.address) as client, client.makefile("rb") as incoming:
        client.sendall(PREFACE + frame(SETTINGS, body=struct.pack("!HI", 4, 0)))
        client.sendall(headers(PREDICT) + frame(DATA, 1, 1, b"\0" + len(body).to_bytes(4) + body))
        give_up, kinds = time.monotonic() + 60, []
        while RESET not in kinds and (head := incoming.read(9)):
            assert time.monotonic() < give_up
            kind, flags, content = head[3], head[4], incoming.read(int.from_bytes(head[:3]))
            kinds.append(kind)
            if kind in (SETTINGS, PING) and not flags:
                client.sendall(frame(kind, 1, body=content if kind == PING else b""))
    assert RESET in kinds and DATA not in kinds


def test_sound_clients_keep_their_connections_past_the_time_for_headers(server):
    watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as client:
        for _ in range(4):
            client.request("GET", "/health")
            assert client.getresponse().read() == b'{"ready": true}'
            time.sleep(1.5)
    assert watch.is_active() and next(watch).status == health_pb2.HealthCheckResponse.SERVING
    watch.cancel()
