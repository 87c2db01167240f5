# SPDX-License-Identifier: MIT
"""The digest service over asyncio streams. A request ends with a half-close."""

import asyncio
import hashlib
import sys
from pathlib import Path


async def answer(reader, writer):
    digest = hashlib.sha256(await reader.read()).hexdigest()
    writer.write(f"{writer.get_extra_info('peername')[0]} {digest}\n".encode())
    writer.close()


async def serve(port):
    server = await asyncio.start_server(answer, port=port, backlog=1024)
    print("listening", flush=True)
    await server.serve_forever()


async def ask(host, port, clients, rounds):
    payload = Path("payload").read_bytes()

    async def client():
        for _ in range(int(rounds)):
            reader, writer = await asyncio.open_connection(host, port)
            writer.write(payload)
            writer.write_eof()
            print((await reader.read()).decode(), end="")
            writer.close()

    await asyncio.gather(*(client() for _ in range(int(clients))))


asyncio.run({"serve": serve, "ask": ask}[sys.argv[1]](*sys.argv[2:]))
