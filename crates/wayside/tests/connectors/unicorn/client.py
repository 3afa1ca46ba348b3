"""A stock SOAP client. It takes the WSDL's address, an XSD, a query and documents, and prints the query's UUID."""

import sys

import zeep

wsdl, xsd, query, *documents = sys.argv[1:]
client = zeep.Client(wsdl)
service = client.service
service.registerEventType(xsd=xsd, schemaName="Truck", timestampName="seen")
assert service.getAllEventTypes() == ["Truck"]
assert service.getEventTypeXSD("Truck") == xsd
uuid = service.registerQueryForQueue(title="Fast", queryString=query, eMail="dispatch@example.org")
for document in documents:
    service.importEvents(xml=document)

soap12 = client.bind("EventProcessingPlatformWebservice", "EventProcessingPlatformWebserviceHttpSoap12Endpoint")
for port in service, soap12:
    assert port.getAttributeNames("Truck") == ["id", "speed", "pos.lat", "seen"]
    assert port.unregisterQuery("unknown") is False
    assert port.unregisterQueriesFromQueue("nobody@example.org") == 0
    try:
        port.importEvents("<truck>")
    except zeep.exceptions.Fault as fault:
        assert "not well-formed" in fault.message
    else:
        raise AssertionError("there was no fault")
print(uuid)
