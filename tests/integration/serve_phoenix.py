"""`phoenix serve` without its gRPC server, which binds every interface and has no setting to stop that."""

from phoenix.server import app
from phoenix.server.main import main

if __name__ == "__main__":
    grpc_server = app.GrpcServer
    app.GrpcServer = lambda *args, **options: grpc_server(*args, **options | {"disabled": True})
    main()
