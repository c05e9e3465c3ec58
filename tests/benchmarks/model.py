"""The benchmark's upstream: python -m tests.benchmarks.model PORT SEED

It writes each event of a reply on its own. With `X-Pace: SECONDS` it spaces them, and stamps each with the time.
"""

import asyncio
import itertools
import sys
import time

import uvloop
from aiohttp import web

from tests.benchmarks.traffic import PATHS, Text, chat_reply, echoed_tools, messages_reply, responses_reply

STAMP = b'"created":'


def make_app(seed):
    text, tools = Text(seed + 1000), echoed_tools(seed)
    makers = {"chat": chat_reply, "responses": lambda text: responses_reply(text, tools), "messages": messages_reply}
    replies = {PATHS[api]: itertools.cycle([make(text) for _ in range(250)]) for api, make in makers.items()}

    async def answer(request):
        while await request.content.readany():
            pass
        pace = float(request.headers.get("X-Pace", 0))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in next(replies[request.path]):
            if pace:
                event = event.replace(STAMP + b"1798900000", STAMP + b"%d" % (time.monotonic_ns() // 1000))
            await response.write(event)
            if pace:
                await asyncio.sleep(pace)
        return response

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    return app


if __name__ == "__main__":
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(make_app(int(sys.argv[2])), host="127.0.0.1", port=port, access_log=None, backlog=2048, loop=loop)
