"""Sessions that hold everything that the page can draw."""

from tests.builders import SessionBuilder, chat_request, compact
from tests.replay.scenes import SYSTEM, Scene, calls, reply, request, result, said, user

MARKUP = "</script><img src=x onerror=alert(1)><b id=planted>\"'&amp;"
MARKDOWN = f"## Plan\n**one**, `two` and ![three](http://127.0.0.1:9/x.png)\n```html\n{MARKUP}\n```\n* open ` and **"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
REMOTE = "http://127.0.0.1:9/remote.png"
LISTING = "Exit code: 0\n" + "def total(): pass\n" * 400 + "the last line"


def story(folder, api):
    """Calls 1 to 4 are turn 1, with a 429 as call 3. Call 6 breaks the cache, 7 compacts, 8 is a title call."""
    scene, tools = Scene(folder, api), ("read", MARKUP, "idle")
    system = f"{SYSTEM} Time: 09:00:01."

    def call(history, answer, prompt, cached, **fields):
        scene.call(history, answer, prompt, cached, **{"tools": tools, "system": system, **fields})
        return [*history, answer]

    history = call([user("Fix the cart 购物车")], calls("c1", path="cart.py"), 2000, 0)
    history = call([*history, result("c1", LISTING)], calls("c2", MARKUP, query=MARKUP), 4000, 2000)
    history.append(result("c2", f"Error: {MARKUP}"))
    scene.fail(history, tools=tools, system=system)
    history = call(history, said("Done."), 4100, 4000)
    reminder = "<system-reminder>Be brief.</system-reminder>"
    history = call([*history, user(reminder, f"Again {MARKUP}")], said("Done."), 4200, 4100)
    system = system.replace(":01", ":59")
    call([*history, user("Once more")], said("Done."), 4300, 0, temperature=0.5)
    summary = user("This session is being continued from a previous conversation. The cart was fixed.")
    call([summary, user("Go on")], calls("c3", path="never.py"), 500, 490, temperature=0.5)
    scene.call([user("Cart work")], said("A title"), system="You are a title generator.", tools=())
    return scene


def with_media(folder, api):
    """A call with an embedded and a remote image, whose reply has reasoning."""
    scene, embedded = Scene(folder, api), f"data:image/png;base64,{PIXEL}"
    body = request(api, [user("Look", "at these")])
    body["input" if api == "responses" else "messages"][-1]["content"] += {
        "chat": [{"type": "image_url", "image_url": {"url": url}} for url in (embedded, REMOTE)],
        "responses": [{"type": "input_image", "image_url": url} for url in (embedded, REMOTE)],
        "messages": [
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
            {"type": "image", "source": {"type": "url", "url": REMOTE}},
        ],
    }[api]
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm, red."}]}
    answer = {
        "chat": {"choices": [{"message": {"reasoning_content": "Hmm, red.", "content": "A dot."}}]},
        "responses": {"status": "completed", "output": [thought, {"type": "message", "content": "A dot."}]},
        "messages": {"content": [{"type": "thinking", "thinking": "Hmm, red."}, {"type": "text", "text": "A dot."}]},
    }[api]
    scene.add(body, compact(answer))
    return scene


def long_turn(folder, steps, api="chat"):
    """One turn, in which each call adds a tool round trip."""
    scene, history = Scene(folder, api), [user("Work through the list")]
    for step in range(steps):
        asked = calls(f"c{step}", path=f"f{step}.py")
        scene.call(history, asked, 1000 + 10 * step, 990 + 10 * step)
        history += [asked, result(f"c{step}", f"content of file {step}")]
    return scene


def oddities(folder):
    """A session named by markup: a seed past 2^53, no reply, an embedding, no JSON, Markdown and a 502."""
    builder = SessionBuilder(folder, MARKUP, client=MARKUP)
    builder.add(
        chat_request(f"it's $(odd) {MARKUP} \x1b[31m", model=MARKUP, seed=2**63 - 1), reply("chat", said(MARKUP))
    )
    builder.add(chat_request("Anyone there?"), None)
    builder.add(compact({"model": "e", "input": "embed me"}), b'{"data":[]}', path="/v1/embeddings")
    builder.add(b"not json " + MARKUP.encode(), compact({"error": {"message": MARKUP, "code": "bad"}}), status=400)
    builder.add(chat_request("Make a plan"), reply("chat", said(MARKDOWN)))
    builder.add(chat_request("Through a gateway"), MARKUP.encode(), status=502)
    return builder
