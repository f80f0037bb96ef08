/** Outside the run, sends each sender's name to the port that a request gives, from that sender's address. */
export const STRANGERS = `
import socket
while True:
    port, *senders = open("../request").read().split()
    for sender in senders:
        host, _, own = sender.partition(":") if "." in sender else (sender, "", "")
        with socket.socket(socket.AF_INET if "." in host else socket.AF_INET6, socket.SOCK_DGRAM) as peer:
            peer.bind((host, int(own or 0)))
            peer.sendto(sender.encode(), ("127.0.0.1" if "." in host else "::1", int(port)))
    open("../reply", "w").close()`;

/** For a transcript: `heard` has those senders write to a socket, and gives what arrived. */
export const HEARING = `
  def udp(host=""): return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
  def bound(host, port=0): peer = udp(host); peer.bind((host, port)); return peer
  def port_of(peer):
      """Without the socket's help, as a stranger would find it."""
      rows = [line.split() for name in ("udp", "udp6") for line in open(f"/proc/net/{name}")]
      return next(int(row[1].split(":")[1], 16) for row in rows if row[9] == str(os.fstat(peer.fileno()).st_ino))
  def ask(peer, *senders):
      write(f"{TOP}/request", f"{port_of(peer)} {' '.join(senders)}".encode()); read(f"{TOP}/reply")
  def heard(peer, *senders):
      ask(peer, *senders)
      peer.setblocking(False)
      found = []
      try:
          while True: found.append(os.read(peer.fileno(), 99).decode())
      except BlockingIOError: return found`;

/** Tells the strangers apart by address, by port and by the label of whoever listens. */
export const SENDER_RULES = `
      source WEB = endpoint "127.6.0.0/15"
      source SECRET = file ".env"
      rule deaf: block recv "127.5.0.1" "[::1]" "127.4.0.1:4567"
      rule shy: block recv "127.3.0.1" if SECRET`;
