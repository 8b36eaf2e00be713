"""The dashboard, as a browser without scripts sees it."""

from selectolax.lexbor import LexborHTMLParser


class Session:
    """A browser that has signed in with ``user``'s token."""

    def __init__(self, user):
        self.http = user.as_("").http
        del self.http.headers["authorization"]
        self.login = self.http.post("/ui/login", data={"token": user.token})
        assert self.login.status_code == 303, self.login.text
        self.csrf = self.page("/").css_first("[name=csrf]").attributes["value"]

    def status(self, path):
        return self.http.get(path).status_code

    def page(self, path, status=200):
        response = self.http.get(path)
        assert response.status_code == status, response.text
        return LexborHTMLParser(response.text)

    def text(self, path):
        return self.page(path).css_first("main").text()

    def post(self, path):
        return self.http.post(path, data={"csrf": self.csrf}).status_code
