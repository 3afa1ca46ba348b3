//! Routes with their descriptions. Those are only made when they are asked for: their code and their garbage would
//! weigh on an idle server's memory.

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use utoipa::openapi::HttpMethod;
use utoipa_axum::router::OpenApiRouter;

use crate::service::Service;

#[derive(Default)]
pub struct Routes {
    pub router: Router<Service>,
    /// Each with what stands before its paths.
    descriptions: Vec<(&'static str, Description)>,
}

type Description = fn() -> OpenApiRouter<Service>;

/// The routes of handlers that have `#[utoipa::path]` with the same path.
macro_rules! routes {
    ($($handler:ident),+) => {
        utoipa_axum::paste! {
            $crate::http::routing::Routes::described(|| {
                utoipa_axum::router::OpenApiRouter::new().routes(utoipa_axum::routes!($($handler),+))
            })$(.handle::<[<__path_ $handler>], _>($handler))+
        }
    };
}

pub(super) use routes;

impl Routes {
    pub fn new() -> Routes {
        Routes::default()
    }

    pub fn described(description: Description) -> Routes {
        Routes { router: Router::new(), descriptions: vec![("", description)] }
    }

    pub fn handle<P: utoipa::Path, T: 'static>(self, handler: impl Handler<T, Service>) -> Routes {
        let method = match P::methods()[..] {
            [HttpMethod::Put] => MethodFilter::PUT,
            [HttpMethod::Post] => MethodFilter::POST,
            [HttpMethod::Delete] => MethodFilter::DELETE,
            _ => MethodFilter::GET,
        };
        Routes { router: self.router.route(&P::path(), on(method, handler)), ..self }
    }

    /// Adds others.
    pub fn routes(self, other: Routes) -> Routes {
        Routes {
            router: self.router.merge(other.router),
            descriptions: [self.descriptions, other.descriptions].concat(),
        }
    }

    pub fn under(self, prefix: &'static str) -> Routes {
        let descriptions = self.descriptions.into_iter().map(|(_, description)| (prefix, description)).collect();
        Routes { router: Router::new().nest(prefix, self.router), descriptions }
    }

    pub fn describe(self, api: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
        let add = |all: OpenApiRouter<Service>, (prefix, description): (&str, Description)| match prefix {
            "" => all.merge(description()),
            _ => all.nest(prefix, description()),
        };
        self.descriptions.into_iter().fold(OpenApiRouter::with_openapi(api), add).into_openapi()
    }
}
