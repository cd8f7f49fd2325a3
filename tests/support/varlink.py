"""A bare Varlink client, independent of the product's own."""

import json
import socket

PATIENCE = 60


class VarlinkError(Exception):
    def __init__(self, reply):
        super().__init__(reply)
        self.name = reply["error"].rsplit(".", 1)[-1]
        self.parameters = reply.get("parameters", {})


class Connection:
    def __init__(self, path, interface):
        self.interface = interface
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.input = b""
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, method, /, more=False, oneway=False, **parameters):
        if "." not in method:
            method = f"{self.interface}.{method}"
        message = {"method": method, "parameters": parameters, "more": more, "oneway": oneway}
        self.socket.sendall(json.dumps(message).encode() + b"\0")

    def receive(self):
        """The next reply's parameters. Raises VarlinkError, or EOFError once closed."""
        while b"\0" not in self.input:
            chunk = self.socket.recv(1 << 20)
            if not chunk:
                raise EOFError
            self.input += chunk
        text, self.input = self.input.split(b"\0", 1)
        reply = json.loads(text)
        if "error" in reply:
            raise VarlinkError(reply)
        return reply.get("parameters", {})

    def call(self, method, /, **parameters):
        self.send(method, **parameters)
        return self.receive()


def refusal(connection, method, /, **parameters):
    """The name of the error that a call gives, or None."""
    try:
        connection.call(method, **parameters)
    except VarlinkError as error:
        return error.name
    return None
