//! Stands in for a Service's routing: each connection goes to the next replica that accepts it.

use std::net::SocketAddr;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::runtime::RUNTIME;

pub(super) struct Balancer {
    pub port: u16,
    task: AbortHandle,
}

impl Balancer {
    pub fn start(replicas: [SocketAddr; 2]) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        listener.set_nonblocking(true).expect("a listener need not block");
        let port = listener.local_addr().expect("a listener has an address").port();
        Self { port, task: RUNTIME.spawn(route(listener, replicas)).abort_handle() }
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn route(listener: std::net::TcpListener, mut replicas: [SocketAddr; 2]) {
    let listener = TcpListener::from_std(listener).expect("the runtime runs");
    let mut connections = JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        replicas.reverse();
        connections.spawn(async move {
            let mut replica = TcpStream::connect(&replicas[..]).await?;
            client.set_nodelay(true)?;
            replica.set_nodelay(true)?;
            copy_bidirectional(&mut client, &mut replica).await
        });
    }
}
