"""Reading the requests that the scripted authors receive."""

import re


def form_of(request):
    return request["response_format"]["json_schema"]["schema"]["title"]


def prompt_of(request):
    return request["messages"][-1]["content"]


def block(request, label):
    found = re.search(rf"<({label}-\w{{8}})>\n(?P<text>.*?)\n</\1>", prompt_of(request), re.DOTALL)
    return found["text"] if found else ""
