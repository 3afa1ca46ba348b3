import { path, request } from "../api/client";
import { useAll } from "../api/hooks";
import { ROLES, type Rights, type User } from "../api/types";
import { dateTime } from "../ui/format";
import { type Fields, Check, Confirm, Dialog, Input, Opener } from "../ui/forms";
import { Badge, Loaded, Panel } from "../ui/layout";
import { Table } from "../ui/tables";

const MEANINGS = {
  admin: "everything",
  author: "writes rules, and reads",
  publisher: "sends events, acts on incidents",
  consumer: "reads and subscribes",
  monitor: "reads the metrics",
  link: "is another server",
};

/** An empty field stands for all types. A user who is allowed none has a dash. */
const listOf = (names = "") => (names.trim() ? names.split(/[\s,]+/).filter((name) => name && name !== "-") : null);
const fieldOf = (names?: string[] | null) => (names ? names.join(", ") || "-" : "");

/** Without `user`, it adds one. */
export function EditUser({ user }: { user?: User }) {
  const users = useAll<User>("/users").data;
  const save = ({ name = user?.name ?? "", password, email, condition, read, publish, disabled, ...roles }: Fields) => {
    if (!user && users?.some((other) => other.name === name)) throw new Error(`there is a user ${name} already`);
    const rights: Rights = {
      roles: ROLES.filter((role) => roles[role]),
      email: email || null,
      condition: condition || null,
      read: listOf(read),
      publish: listOf(publish),
      exempt: user?.exempt,
      disabled: Boolean(disabled),
    };
    return request("PUT", path`/users/${name}`, { body: { ...rights, password: password || undefined } });
  };
  return (
    <Opener label={user ? "Edit" : "New user"} className={user ? undefined : "primary"}>
      {(close) => (
        <Dialog title={user ? `Edit ${user.name}` : "New user"} verb="Save" act={save} onClose={close}>
          {!user && <Input label="Name" name="name" required />}
          <Input
            label="Password"
            name="password"
            type="password"
            autoComplete="new-password"
            hint={user ? "Leave it empty to keep the present one." : "Without one, the user works with tokens alone."}
          />
          <Input label="E-mail" name="email" type="email" defaultValue={user?.email ?? ""} />
          <fieldset className="boxed choices">
            <legend>Roles</legend>
            {ROLES.map((role) => (
              <Check key={role} name={role} defaultChecked={user ? user.roles.includes(role) : role === "consumer"}>
                {role} <small>{MEANINGS[role]}</small>
              </Check>
            ))}
          </fieldset>
          <div className="row">
            <Input label="Types to read" name="read" placeholder="All" defaultValue={fieldOf(user?.read)} />
            <Input label="Types to publish" name="publish" placeholder="All" defaultValue={fieldOf(user?.publish)} />
          </div>
          <Input
            label="Only events where"
            name="condition"
            className="mono"
            placeholder="partner = 'North'"
            defaultValue={user?.condition ?? ""}
          />
          {user && (
            <Check name="disabled" defaultChecked={user.disabled}>
              Disabled
            </Check>
          )}
        </Dialog>
      )}
    </Opener>
  );
}

export function Users() {
  const limits = ({ read, publish, condition }: User) =>
    [read && `reads ${fieldOf(read)}`, publish && `publishes ${fieldOf(publish)}`, condition]
      .filter(Boolean)
      .join("; ");
  const buttons = (user: User) => (
    <>
      <EditUser user={user} />
      <Confirm verb="Remove" what={user.name} act={() => request("DELETE", path`/users/${user.name}`)}>
        Its tokens, subscriptions and inbox go with it.
      </Confirm>
    </>
  );
  return (
    <Panel label="Users">
      <Loaded from={useAll<User>("/users")}>
        {(rows) => (
          <Table
            rows={rows}
            keyOf={({ name }) => name}
            columns={[
              [
                "Name",
                ({ name, disabled }) => (
                  <>
                    {name} {disabled && <Badge tone="warn">disabled</Badge>}
                  </>
                ),
              ],
              [
                "Roles",
                ({ roles }) =>
                  roles.map((role) => (
                    <Badge key={role} tone="accent">
                      {role}
                    </Badge>
                  )),
              ],
              ["E-mail", ({ email }) => email],
              ["Limits", limits, "rest muted"],
              ["Created", ({ created }) => dateTime(created)],
              ["", buttons, "buttons"],
            ]}
          />
        )}
      </Loaded>
    </Panel>
  );
}
