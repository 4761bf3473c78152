import { button } from "./controls.js";

const THEME = "ruleoff.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

const isDark = () => (localStorage.getItem(THEME) ?? (system.matches ? "dark" : "light")) === "dark";

export function applyTheme() {
  document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
  // A canvas does not follow the style sheet by itself.
  document.querySelectorAll("canvas").forEach((canvas) => canvas.dispatchEvent(new Event("ruleoff-theme")));
}

export function themeButton() {
  const flip = () => {
    // Choosing what the system has goes back to following it.
    if (isDark() === system.matches) localStorage.setItem(THEME, isDark() ? "light" : "dark");
    else localStorage.removeItem(THEME);
    applyTheme();
  };
  return Object.assign(button("", flip, "quiet theme"), { title: "Light or dark", ariaLabel: "Light or dark" });
}

system.addEventListener("change", applyTheme);
