// The forms that queue a run and submit code. Both work without this.
"use strict";

{
  const LANGUAGES = { cu: "CUDA", cpp: "C++", cc: "C++", py: "Python", json: "a solution" };
  const languageOf = (name) => LANGUAGES[name.match(/.\.(cu|cpp|cc|py|json)$/)?.[1]];

  // Only the implementations for the device that is named, or with none for those of the workers.
  const offerImplementations = (device) => {
    const typed = device.value.trim().toLowerCase();
    const fits = ({ value, dataset }) => ["", value.toLowerCase(), dataset.kind].includes(typed);
    const kinds = [...device.list.options].filter(fits).map(({ dataset }) => dataset.kind);
    for (const group of document.querySelectorAll("fieldset[data-kind]")) {
      group.hidden = group.disabled = kinds.length > 0 && !kinds.includes(group.dataset.kind);
    }
  };

  // By the rules of SubmitForm.code.
  const showFiles = (form, chosen) => {
    const { text, entry, uploads, main, device } = form.elements;
    const pasted = entry.value.trim();
    const uploaded = [...uploads.files].map(({ name }) => name);
    const kept = [...form.querySelectorAll("[name=without]:not(:checked)")].map(({ value }) => value);
    const isBlank = !text.value.trim();
    const givesWay = "starter" in form.dataset && text.value === text.defaultValue && uploaded.length > 0;
    const names = [...new Set(isBlank ? [...uploaded, ...kept] : givesWay ? [...uploaded, pasted, ...kept] : [pasted, ...uploaded, ...kept])];
    const origin = (name) => (uploaded.includes(name) ? "uploaded" : name === pasted && !isBlank ? "the code above" : "unchanged");
    const runnable = names.filter((name) => languageOf(name) || (name === pasted && !isBlank));
    main.replaceChildren(...runnable.map((name) => new Option(`${name} (${origin(name)})`, name, false, name === chosen)));

    const others = names.filter((name) => name !== main.value && !(givesWay && origin(name) === "the code above"));
    const language = languageOf(main.value);
    document.getElementById("sends").textContent = [
      language ? `Runs ${main.value} (${origin(main.value)}) as ${language}.` : "The file to run must be a .cu, .cpp, .py or .json file.",
      others.length ? `Also sends ${others.join(", ")}.` : "",
    ].join(" ");
    for (const notice of document.querySelectorAll("[data-device]")) {
      notice.hidden = !["", notice.dataset.device].includes(device.value);
    }
  };

  // Drafts outlast a log-in, in this tab. Storage is refused in some private windows.
  const stored = (action) => {
    try {
      return action(sessionStorage);
    } catch {
      return null;
    }
  };
  const DRAFT = `draft ${location.search}`;
  const SENT = "sent draft";
  const FIELDS = ["text", "entry", "name", "device", "preset"];

  const keepDraft = (form) => {
    const save = () => {
      const values = FIELDS.map((name) => form.elements[name]?.value);
      const hadFiles = form.elements.uploads.files.length > 0;
      stored((storage) => storage.setItem(DRAFT, JSON.stringify({ values, hadFiles })));
    };
    form.addEventListener("input", save);
    form.addEventListener("submit", () => stored((storage) => storage.setItem(SENT, DRAFT)));
    stored((storage) => storage.removeItem(SENT));

    const draft = stored((storage) => JSON.parse(storage.getItem(DRAFT)));
    if (!draft || document.querySelector("[role=alert]")) return;
    FIELDS.forEach((name, index) => form.elements[name] && (form.elements[name].value = draft.values[index]));
    const notice = document.getElementById("draft");
    notice.hidden = false;
    notice.querySelector("span").hidden = !draft.hadFiles;
    notice.querySelector("button").addEventListener("click", () => {
      stored((storage) => storage.removeItem(DRAFT));
      location.replace(location.pathname + location.search);
    });
  };

  const device = document.querySelector("input[list=devices]");
  device?.addEventListener("input", () => offerImplementations(device));

  const form = document.querySelector("form.submit");
  if (form) {
    const { main } = form.elements;
    let chosen = main.value;
    keepDraft(form);
    showFiles(form, chosen);
    form.addEventListener("input", ({ target }) => {
      if (target === main) chosen = main.value;
      showFiles(form, chosen);
    });
  }

  // A job's page after a submission means that the draft has arrived.
  if (document.getElementById("job")) stored((storage) => storage.removeItem(storage.getItem(SENT)));
}
