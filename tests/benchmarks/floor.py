"""A bare aiohttp and uvloop relay that records nothing: python floor.py PORT UPSTREAM"""

import sys

import aiohttp
import uvloop
from aiohttp import web

SKIPPED = {"host", "connection", "content-length", "transfer-encoding"}


async def make_app(upstream):
    client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False)

    async def relay(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() not in SKIPPED}
        body = await request.read()
        async with client.request(request.method, upstream + request.raw_path, headers=headers, data=body) as reply:
            headers = {name: value for name, value in reply.headers.items() if name.lower() not in SKIPPED}
            response = web.StreamResponse(status=reply.status, headers=headers)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            await response.write_eof()
            return response

    app = web.Application(client_max_size=0)
    app.router.add_route("*", "/{path:.*}", relay)
    return app


if __name__ == "__main__":
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(make_app(sys.argv[2]), host="127.0.0.1", port=port, access_log=None, backlog=2048, loop=loop)
