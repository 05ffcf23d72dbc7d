class Message:
    def __init__(self, handle):
        self.handle = handle

    @property
    def payload(self):
        return self.handle()
