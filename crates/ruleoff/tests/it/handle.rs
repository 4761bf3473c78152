//! What a program gets from [`Ruleoff`] that the command line does not show.

use std::sync::{Arc, Mutex};

use ruleoff_api::{BuildOptions, Cancel, Close, Kind, Known, LoadOptions, Order, Progress, Ruleoff, Selection};

use crate::opened::csv;
use crate::project::Project;

const MODEL: &str = "from = 'positions'\n[fields]\nquantity = 'quantity'\n";

/// Two funds on three dates, in a file that is not loaded yet.
fn opened() -> (Project, Ruleoff) {
    let project = Project::new();
    project.write("models/held.toml", MODEL);
    let rows = ["F1", "F2"].map(|fund| [29, 30, 31].map(|day| format!("{fund},2024-01-{day},A,{day}\n")).concat());
    project.write("positions.csv", "entity_id,effective_date,security_id,quantity\n".to_string() + &rows.concat());
    let handle = Ruleoff::open(project.folder()).unwrap();
    (project, handle)
}

fn load(project: &Project, handle: &Ruleoff) -> ruleoff_api::Result<()> {
    handle.load([project.folder().join("positions.csv")], LoadOptions::default()).map(drop)
}

#[test]
fn progress_adds_up_to_each_total() {
    let ((project, handle), tasks) = (opened(), Arc::new(Mutex::new(Vec::new())));
    let heard = tasks.clone();
    let handle = handle.with_progress(move |progress| match progress {
        Progress::Begun { task, total } => heard.lock().unwrap().push((task, total, 0)),
        Progress::Advanced { by } => heard.lock().unwrap().last_mut().unwrap().2 += by,
    });
    load(&project, &handle).unwrap();
    handle.build(Selection::all()).unwrap();
    let (tasks, bytes) = (tasks.lock().unwrap(), project.read("positions.csv").len() as u64);
    assert!(tasks.contains(&("Loading", bytes, bytes)) && tasks.contains(&("Building", 6, 6)), "{tasks:?}");
}

#[test]
fn a_cancelled_load_leaves_nothing_and_a_cancelled_build_whole_dates() {
    let (project, handle) = opened();
    // It is cancelled as soon as the task has got anywhere.
    let stopping = |wanted: &'static str| {
        let (cancel, current) = (Cancel::default(), Mutex::new(""));
        handle.clone().cancelled_by(cancel.clone()).with_progress(move |progress| match progress {
            Progress::Begun { task, .. } => *current.lock().unwrap() = task,
            Progress::Advanced { .. } if *current.lock().unwrap() == wanted => cancel.raise(),
            Progress::Advanced { .. } => {}
        })
    };
    assert_eq!(load(&project, &stopping("Loading")).unwrap_err().kind, Kind::Stopped);
    assert!(handle.log(None).unwrap().is_empty());

    load(&project, &handle).unwrap();
    let options = BuildOptions { order: Some(Order::Sequential), jobs: Some(1), ..Selection::all().into() };
    assert_eq!(stopping("Building").build(options).unwrap_err().kind, Kind::Stopped);
    let funds = project.rows("select count(*) from mart.held group by effective_date");
    assert!(funds.len() < 3 && funds.iter().all(|count| count == "2"), "{funds:?}");
    handle.build(Selection::all()).unwrap();
    assert_eq!(csv(&handle, "select sum(quantity) as total from mart.held"), "total\n180\n");
}

#[test]
fn a_role_holds_without_any_server() {
    let (project, admin) = opened();
    project.write("ruleoff.toml", "[roles.desk]\nentities = ['F1']\ncommands = ['sql', 'build', 'close']\n");
    load(&project, &admin).unwrap();
    admin.build(Selection::all()).unwrap();
    let user = admin.add_user("desk1", "desk", &|| Ok("a password".into())).unwrap();
    let desk = admin.logged_in(&user).unwrap().acting_as("someone else");

    assert_eq!(csv(&desk, "select distinct entity_id from warehouse.positions"), "entity_id\nF1\n");
    let refusals = [
        load(&project, &desk).err(),
        desk.restate(Selection::all(), "why").err(),
        desk.drop_model("held", "why").err(),
        desk.rename_model("held", "kept").err(),
        desk.log(None).err(),
        desk.users().err(),
        desk.store().err(),
        desk.mart().err(),
        desk.logged_in(&user).err(),
        desk.back_up(&project.folder().join("copy")).err(),
    ];
    assert_eq!(refusals.map(|refusal| refusal.map(|error| error.kind)), [Some(Kind::Forbidden); 10]);

    desk.close(Close::through("2024-01-31".parse().unwrap())).unwrap();
    assert_eq!(project.rows("select distinct entity_id from system.cells where closed"), ["F1"]);
    assert_eq!(admin.log(Some(1)).unwrap()[0].author, "desk1");
}

#[test]
fn a_handle_follows_the_files_and_one_to_the_past_writes_nothing() {
    let (project, handle) = opened();
    load(&project, &handle).unwrap();
    handle.build(Selection::all()).unwrap();
    let then = handle.clone().as_known(Some(Known::Commit(handle.log(Some(1)).unwrap()[0].id)));
    project.write("models/held.toml", MODEL.replace("'quantity'", "'2 * quantity'"));
    handle.build(Selection::all()).unwrap();
    let total = "select sum(quantity) as total from mart.held";
    assert_eq!([&then, &handle].map(|handle| csv(handle, total)), ["total\n180\n", "total\n360\n"]);
    assert_eq!(then.build(Selection::all()).unwrap_err().kind, Kind::ReadOnly);
}
