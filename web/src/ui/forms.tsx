import { Upload } from "lucide-react";
import { type ComponentProps, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { useAction } from "../api/hooks";
import { Failure } from "./layout";

type Labelled = { label: string; hint?: ReactNode };

function Field({ label, hint, children }: Labelled & { children: (id: string) => ReactNode }) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children(id)}
      {hint && <small>{hint}</small>}
    </div>
  );
}

type Valued<Tag extends "input" | "select"> = Labelled & ComponentProps<Tag> & { onValue?: (value: string) => void };

export function Input({ label, hint, onValue, ...props }: Valued<"input">) {
  return (
    <Field label={label} hint={hint}>
      {(id) => (
        <input
          id={id}
          spellCheck={false}
          autoComplete="off"
          onChange={(event) => onValue?.(event.target.value)}
          {...props}
        />
      )}
    </Field>
  );
}

export function TextArea({ label, hint, ...props }: Labelled & ComponentProps<"textarea">) {
  return (
    <Field label={label} hint={hint}>
      {(id) => <textarea id={id} rows={2} spellCheck={false} {...props} />}
    </Field>
  );
}

/** `options` are values, or values with their labels. `none` labels the empty value. */
export function Select({
  label,
  hint,
  onValue,
  options,
  none,
  ...props
}: Valued<"select"> & { options: string[] | Record<string, string>; none?: string }) {
  const pairs = Array.isArray(options) ? options.map((option) => [option, option]) : Object.entries(options);
  return (
    <Field label={label} hint={hint}>
      {(id) => (
        <select id={id} onChange={(event) => onValue?.(event.target.value)} {...props}>
          {none && <option value="">{none}</option>}
          {pairs.map(([value, shown]) => (
            <option key={value} value={value}>
              {shown}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function Check({
  children,
  onValue,
  ...props
}: ComponentProps<"input"> & { onValue?: (checked: boolean) => void }) {
  return (
    <label className="check">
      <input type="checkbox" onChange={(event) => onValue?.(event.target.checked)} {...props} />
      {children}
    </label>
  );
}

/** A form's fields by name. */
export type Fields = Partial<Record<string, string>>;
export const fieldsOf = (form: HTMLFormElement) => Object.fromEntries(new FormData(form)) as Fields;

export function Form({
  onSubmit,
  ...props
}: Omit<ComponentProps<"form">, "onSubmit"> & { onSubmit: (fields: Fields) => void }) {
  return (
    <form
      {...props}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit(fieldsOf(event.currentTarget));
      }}
    />
  );
}

type DialogProps = {
  title: string;
  /** The label of the button that acts. Without it the dialog only informs. */
  verb?: string;
  /** The dialog closes if this succeeds, and shows the error if not. */
  act?: (fields: Fields) => unknown;
  /** A further button, apart from the others. */
  extra?: ReactNode;
  onClose: () => void;
  disabled?: boolean;
  className?: string;
  children: ReactNode;
};

export function Dialog({ title, verb, act, extra, onClose, disabled, className, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction(async (fields: Fields) => await act?.(fields));
  const close = () => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} className={className} aria-label={title} onClose={onClose}>
      <Form onSubmit={(fields) => action.mutate(fields, { onSuccess: close })}>
        <h2>{title}</h2>
        <div className="stack">{children}</div>
        <Failure error={action.error} />
        <footer>
          {extra && <div className="extra">{extra}</div>}
          <button type="button" onClick={close}>
            {verb ? "Cancel" : "Close"}
          </button>
          {verb && (
            <button className="primary" disabled={disabled || action.isPending}>
              {verb}
            </button>
          )}
        </footer>
      </Form>
    </dialog>
  );
}

/** A button that opens a dialog. */
export function Opener({
  label,
  children,
  ...props
}: Omit<ComponentProps<"button">, "children"> & { label: ReactNode; children: (close: () => void) => ReactNode }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" {...props} onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && children(() => setOpen(false))}
    </>
  );
}

/** A button for what cannot be undone. `children` say what will be lost. */
export function Confirm({
  verb,
  what,
  act,
  children,
}: {
  verb: string;
  what: string;
  act: () => unknown;
  children: ReactNode;
}) {
  return (
    <Opener label={verb}>
      {(close) => (
        <Dialog title={`${verb} ${what}?`} verb={verb} act={act} onClose={close} className="danger">
          <p>{children}</p>
        </Dialog>
      )}
    </Opener>
  );
}

export function FileDrop({
  label,
  onFiles,
  children,
  ...props
}: ComponentProps<"input"> & { label: string; onFiles: (files: File[]) => void }) {
  return (
    <label className="drop">
      {/* It covers the box, so the browser itself takes what is dropped. */}
      <input
        type="file"
        aria-label={label}
        {...props}
        onChange={({ target }) => {
          if (target.files?.length) onFiles([...target.files]);
          target.value = "";
        }}
      />
      <Upload />
      {children}
    </label>
  );
}
