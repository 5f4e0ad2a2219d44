"""Text that would do something if HTML, Vega, Markdown or a terminal took it for their own."""

SCRIPT = "</title></svg><script>alert(1)</script>"
HOSTILE = [
    SCRIPT,
    '"><img src=//127.0.0.1:9/x onerror=alert(1)>',
    "constructor",
    "{{ 7 * 7 }} &amp; [bold]a.b[0]",
    "__proto__",
    "'+datum.x+'\\",
    "![x](http://127.0.0.1:9/x) | **y**",
    "\x1b[2J\x01 \u202eevil",
    "=1+1\n# two lines",
    "W" * 200,
    "推薦モデルの長い名前がここに入ります",
]
