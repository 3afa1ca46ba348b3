import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;

/** A plain JMS client on OpenWire, as UNICORN's consumers are. */
public final class Consumer {
    private Consumer() {}

    /** Takes URL USER PASSWORD IMPORT_QUEUE DOCUMENT, sends that, and then prints COUNT messages of each QUEUE. */
    public static void main(String[] args) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection(args[1], args[2]);
        try {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            session.createProducer(session.createQueue(args[3])).send(session.createTextMessage(args[4]));
            for (int at = 6; at < args.length; at++) {
                MessageConsumer consumer = session.createConsumer(session.createQueue(args[at]));
                for (int left = Integer.parseInt(args[5]); left > 0; left--) {
                    TextMessage message = (TextMessage) consumer.receive(120_000);
                    if (message.getJMSDeliveryMode() != DeliveryMode.PERSISTENT) {
                        throw new IllegalStateException("not persistent: " + message);
                    }
                    System.out.println(message.getText());
                }
            }
        } finally {
            connection.close();
        }
    }
}
