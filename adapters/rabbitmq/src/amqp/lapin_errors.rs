//! What the broker's AMQP errors mean. Their text is matched but never shown, since it can name the user.

use lapin::ErrorKind as Lapin;
use queuewake_core::{ErrorKind, ReadError};

use crate::errors::{self, Endpoint};
use crate::queue::DeclareCounts;
use crate::settings::AmqpSettings;

const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
const RESOURCE_LOCKED: u16 = 405;
const CONNECTION_FORCED: u16 = 320;
const NOT_ALLOWED: u16 = 530;

fn reply(error: &lapin::Error) -> Option<(u16, &str)> {
    let Lapin::ProtocolError(error) = error.kind() else { return None };
    Some((error.get_id(), error.get_message().as_str()))
}

pub(super) fn of_connection(error: &lapin::Error, settings: &AmqpSettings, endpoint: &Endpoint) -> ReadError {
    let vhost = &settings.vhost;
    if matches!(reply(error), Some((ACCESS_REFUSED, _))) && settings.logs_in_by_certificate() {
        let fix = "offer EXTERNAL with rabbitmq_auth_mechanism_ssl and add the certificate's user, or give usernameFrom \
                   and passwordFrom";
        return ReadError::new(
            ErrorKind::Login,
            format!("{endpoint} refused the client certificate as a login; {fix}"),
        );
    }
    match reply(error) {
        Some((ACCESS_REFUSED, _)) => endpoint.login(settings.credentials.is_default),
        Some((NOT_ALLOWED, text)) if text.ends_with(" not found") => ReadError::new(
            ErrorKind::Settings,
            format!("{endpoint} has no vhost {vhost:?}; check vhost and the vhost in url"),
        ),
        Some((NOT_ALLOWED, text)) if !text.contains("limit (") => errors::no_vhost_access(vhost),
        Some((CONNECTION_FORCED, _)) => endpoint.connection(),
        Some(_) => {
            let fix = "check that the vhost runs, and the connection limits of the node, vhost and user";
            ReadError::new(ErrorKind::Unavailable, format!("{endpoint} refuses connections to vhost {vhost:?}; {fix}"))
        }
        None if matches!(error.kind(), Lapin::ParsingError(_) | Lapin::InvalidProtocolVersion(_)) => ReadError::new(
            ErrorKind::BadReply,
            format!("{endpoint} does not speak AMQP 0-9-1; check the scheme and port in url"),
        ),
        None => endpoint.transport(error),
    }
}

/// What a failed declare says of the queue. `None` if the connection failed instead.
pub(super) fn of_declare(error: &lapin::Error, name: &str) -> Option<Result<Option<DeclareCounts>, ReadError>> {
    let denied = |message| Err(ReadError::new(ErrorKind::Permission, message));
    if matches!(error.kind(), Lapin::ChannelsLimitReached) {
        let message = "the broker allows too few channels on a connection; raise channel_max to 16 or more";
        return Some(Err(ReadError::new(ErrorKind::Unavailable, message)));
    }
    Some(match reply(error)? {
        (NOT_FOUND, text) if text.starts_with("NOT_FOUND - no queue '") => Ok(None),
        // A queue that has crashed, or whose node is down, has the same code as one that does not exist.
        (NOT_FOUND, _) => Err(errors::queue_down(name)),
        (ACCESS_REFUSED, _) => denied(format!(
            "the user may not declare queue {name:?} passively; grant it write on the queue's name, which cannot read or delete it, or rely on managementUrl"
        )),
        (RESOURCE_LOCKED, _) => denied(format!(
            "queue {name:?} is exclusive to another connection, so AMQP cannot read it; set managementUrl"
        )),
        _ => return None,
    })
}
