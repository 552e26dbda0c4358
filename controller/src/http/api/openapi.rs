//! The OpenAPI description: what is added to that of the handlers and their types.

use axum::Json;
use axum::routing::{MethodRouter, get};
use gfxfarm_jobs::wire::{Order, Refusal, Role};
use utoipa::OpenApi as _;
use utoipa::openapi::path::{Operation, Paths};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder};

pub const PATH: &str = "/v1/openapi.json";
const SCHEME: &str = "token";

/// Names the types that utoipa does not find by itself, such as one inside a tuple.
#[derive(utoipa::OpenApi)]
#[openapi(info(title = "gfxfarm"), components(schemas(Order, Refusal)))]
struct Outline;

pub fn outline() -> OpenApi {
    let mut outline = Outline::openapi();
    // A package that names no licence gets an empty one.
    outline.info.license = outline.info.license.filter(|license| !license.name.is_empty());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    outline.components.get_or_insert_default().add_security_scheme(SCHEME, bearer);
    outline
}

/// Any one of the requirements is enough.
pub fn restrict(paths: &mut Paths, roles: &[Role]) {
    let requirement = |role: &Role| SecurityRequirement::new(SCHEME, [role.to_string()]);
    operations(paths).for_each(|it| it.security = Some(roles.iter().map(requirement).collect()));
}

pub fn serve<S: Clone + Send + Sync + 'static>(mut description: OpenApi) -> MethodRouter<S> {
    let refusal = Content::new(Some(Ref::from_schema_name("Refusal")));
    let refusal =
        ResponseBuilder::new().description("Why not").content("application/json", refusal).build();
    for operation in operations(&mut description.paths) {
        // OpenAPI 3.1 wants a description of every response.
        for response in operation.responses.responses.values_mut() {
            if let RefOr::T(success) = response {
                success.description = "Done".to_owned();
            }
        }
        operation.responses.responses.insert("default".to_owned(), refusal.clone().into());
    }
    get(Json(description))
}

fn operations(paths: &mut Paths) -> impl Iterator<Item = &mut Operation> {
    let items = paths.paths.values_mut();
    items.flat_map(|it| [&mut it.get, &mut it.put, &mut it.post, &mut it.delete]).flatten()
}
