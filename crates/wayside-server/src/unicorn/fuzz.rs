//! A SOAP request as far as it is only read. No operation is performed, since some would call the address they name.

use wayside_engine::{Engine, Options};

use super::{Repeated, document, rules, schema, soap};
use crate::ingest::Gathering;
use crate::machine::accounts::ADMIN;
use crate::problem::Result;
use crate::reading::Reading;
use crate::service::Service;

const SHIPMENT: &str = r#"<schema><element name="shipment"><element name="scanned" type="dateTime"/>
    <element name="coordinates"><element name="latitude" type="double"/><element name="longitude" type="int"/></element>
    <element name="parcel"><element name="content"/><element name="kg" type="double"/></element></element></schema>"#;

/// Registers the type of `examples/shipment.xml`.
pub async fn prepare(service: &Service) -> Result<()> {
    service.submit(ADMIN, schema::advertisement(SHIPMENT, "Shipment", "scanned")?).await.map(drop)
}

pub fn read(service: &Service, bytes: &[u8]) -> Result<()> {
    let text = super::rest::decoded(bytes)?;
    let (operation, [a, b, c]) = soap::call(schema::parse("the request", &text)?.root_element())?;
    match operation {
        "importEvents" => {
            let (view, admin) = (service.view(), service.caller_for(ADMIN)?);
            for repeated in [Repeated::First, Repeated::Concat, Repeated::Cross] {
                document::add(&mut Gathering::new(&view, &admin, &Reading::default())?, &a, repeated)?;
            }
        }
        "registerEventType" => _ = Engine::new(Options::default()).deploy("", &schema::advertisement(&a, &b, &c)?.epl),
        _ => _ = (rules::module_of(&a, &b), rules::without_sparql(&b)),
    }
    Ok(())
}
