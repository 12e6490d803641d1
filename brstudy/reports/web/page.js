// The page's own controls. Without them it still reads whole.

function foldContentsWhenNarrow() {
  const contents = document.querySelector(".contents");
  const narrow = matchMedia("(max-width: 1000px)");
  const update = () => (contents.open = !narrow.matches);
  update();
  narrow.addEventListener("change", update);
}

function offerThemes() {
  const button = document.querySelector(".theme");
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const update = () => (button.textContent = isDark() ? "Light mode" : "Dark mode");
  button.addEventListener("click", () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    update();
  });
  system.addEventListener("change", update);
  update();
  button.hidden = false;
}

function offerCopies() {
  if (!navigator.clipboard) return;
  for (const code of document.querySelectorAll(".step > code")) {
    const button = document.createElement("button");
    button.type = "button";
    button.className = "copy";
    button.textContent = "Copy";
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    });
    code.after(button);
  }
}

function explainNamesInTables() {
  const meanings = new Map();
  for (const term of document.querySelectorAll(".learners dt")) {
    meanings.set(term.textContent, term.nextElementSibling.textContent);
  }
  for (const cell of document.querySelectorAll("main th, main td")) {
    const name = cell.textContent.replace(/ \((tuned|default|shared)\)$/, "");
    if (meanings.has(name)) cell.title = meanings.get(name);
  }
}

foldContentsWhenNarrow();
offerThemes();
offerCopies();
explainNamesInTables();
