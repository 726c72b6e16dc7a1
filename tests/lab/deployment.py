"""What every scheduler's lab has: a controller, nodes by name, and a life that a with statement can hold."""

import json


class Deployment:
    """A subclass sets controller and nodes, and has start() and close()."""

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def __getitem__(self, name):
        return self.nodes[name]

    def run(self, *argv, **options):
        """Run a command on the controller, as root unless user= says otherwise."""
        return self.controller.run(*argv, **options)

    def muster(self, *arguments, **options):
        return self.run("muster", *arguments, **options)

    def events(self, controller=None):
        """Every event in a hub's store."""
        lines = (controller or self.controller).run("muster", "export").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def report(self, *arguments):
        return json.loads(self.muster("report", "--json", *arguments).stdout)
