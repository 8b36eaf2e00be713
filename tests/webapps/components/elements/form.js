import "@shoelace-style/shoelace/dist/components/button/button.js";
import "@shoelace-style/shoelace/dist/components/checkbox/checkbox.js";
import "@shoelace-style/shoelace/dist/components/input/input.js";
import "@shoelace-style/shoelace/dist/components/option/option.js";
import "@shoelace-style/shoelace/dist/components/select/select.js";
import "@shoelace-style/shoelace/dist/components/tab-group/tab-group.js";
import "@shoelace-style/shoelace/dist/components/tab-panel/tab-panel.js";
import "@shoelace-style/shoelace/dist/components/tab/tab.js";
import "@shoelace-style/shoelace/dist/themes/light.css";

app.innerHTML = `<sl-tab-group>
  <sl-tab slot="nav" panel="about">About</sl-tab>
  <sl-tab slot="nav" panel="order">Order</sl-tab>
  <sl-tab-panel name="about">We make one kind of jumper.</sl-tab-panel>
  <sl-tab-panel name="order">
    <form>
      <sl-input name="name" label="Name"></sl-input>
      <sl-select name="size" label="Size" hoist>
        <sl-option value="small">Small</sl-option>
        <sl-option value="large">Large</sl-option>
      </sl-select>
      <p><sl-checkbox name="wrap">Gift wrap</sl-checkbox></p>
      <sl-button type="submit">Send</sl-button>
    </form>
  </sl-tab-panel>
</sl-tab-group>`;
app.addEventListener("submit", (event) => {
  event.preventDefault();
  report(Object.fromEntries(new FormData(event.target)));
});
