class Hostlist(list):
    def encode(self):
        return ",".join(self)
