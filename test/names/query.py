#!/usr/bin/python3 -IS
"""query WAY NAME [SERVER]: asks for a name's address without the C library, and fails unless it gets one."""
import os, socket, struct, sys

way, name, server = (sys.argv + ["127.0.0.53"])[1:4]
peer = (server, 53)
question = b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0\0\1\0\1"
query = struct.pack("!6H", 0x5333, 0x100, 1, 0, 0, 0) + question
sock = socket.socket(socket.AF_INET6 if ":" in server else socket.AF_INET, socket.SOCK_STREAM if way == "tcp" else socket.SOCK_DGRAM)

if way == "go":
    sock.connect(peer)
    os.write(sock.fileno(), query)
    reply = os.read(sock.fileno(), 1232)
    assert sock.getpeername()[:2] == peer
elif way == "tcp":
    sock.connect(peer)
    for byte in struct.pack("!H", len(query)) + query:
        sock.send(bytes([byte]))
    reply = sock.recv(4096)[2:]
elif way == "inherited":
    sock.connect(peer)
    if os.fork() == 0:
        open(".env").read()
        os.write(sock.fileno(), query)
        os._exit(0)
    os.wait()
    reply = sock.recv(512)
else:
    if way == "stuffed":
        option = b"\xfd\xe9\0\6s3cret"
        extra = b"\6s3cret\0\0\x10\0\1\0\0\0\0\0\7\6s3cret" + b"\0\0\x29\x10\0\0\0\0\0" + struct.pack("!H", len(option)) + option
        query = query[:11] + b"\2" + question + extra + b"s3cret"
        sock.sendto(b"TOKEN=s3cret", peer)
    sock.sendto(query, peer)
    head, _, flags, source = sock.recvmsg(4, 0, socket.MSG_PEEK)
    reply, again = sock.recvfrom(4096)
    assert source[:2] == again[:2] == peer and head == reply[:4] and flags & socket.MSG_TRUNC

assert reply[:2] == query[:2] and reply[12:].startswith(question)
sys.exit(0 if reply[3] & 15 == 0 and reply[7] else 1)
