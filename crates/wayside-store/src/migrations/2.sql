-- The terms on which a channel's message is queued. Other messages have nulls here. The times are the rules'.
alter table messages add column channel text;
alter table messages add column rank integer;
alter table messages add column priority integer;
alter table messages add column persistent integer;
alter table messages add column batch integer;
alter table messages add column send_by_ms integer;
alter table messages add column expiry_ms integer;
alter table messages add column deadline_ms integer;
-- Who has it. Nobody else gets it before `ready_ms`, which at first is its earliest delivery.
alter table messages add column holder text;
alter table messages add column ready_ms integer;
-- The expiry, or the deadline while that comes first and has not been missed.
alter table messages add column wake_ms integer;
create index messages_by_rank on messages (queue, rank, id) where channel is not null and state = 0;
create index messages_unheld on messages (queue, channel, id) where channel is not null and holder is null;
create index messages_by_wake on messages (wake_ms) where wake_ms is not null;
