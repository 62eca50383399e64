#!/usr/bin/python3
"""Meets the other ranks as PyTorch's store does, and prints this rank and the sum of all."""

import os
import socket
import time

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
place = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])

if rank == 0:
    # It sets SO_REUSEADDR, as PyTorch does.
    server = socket.create_server(("", place[1]), family=socket.AF_INET6, dualstack_ipv6=True)
    peers = [server.accept()[0] for _ in range(1, size)]
    total = sum(peer.recv(1)[0] for peer in peers)
    for peer in peers:
        peer.send(bytes([total]))
else:
    while True:
        try:
            store = socket.create_connection(place)
            break
        except ConnectionRefusedError:
            time.sleep(0.05)
    store.send(bytes([rank]))
    total = store.recv(1)[0]
print(rank, total)
