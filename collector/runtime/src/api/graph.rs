//! Graphs: captured from streams or built node by node.

use std::sync::Arc;

use super::launch::{Arguments, Configuration};
use super::{Call, Handler, copy, launch, memory, stream, succeed};
use crate::device::{Capture, Graph, MemoryKind, Work};
use crate::library::Api;
use crate::status::{Answer, Status, require};

pub(super) fn handler(stem: &str, _: Api) -> Option<Handler> {
    Some(match stem {
        "StreamBeginCapture" => |call| {
            let stream = call.stream()?;
            let graph = add_graph(call, Graph::default());
            let state = &mut call.device.lock();
            let capture = &mut state.streams.get(stream)?.capture;
            require(capture.is_none(), Status::ILLEGAL_STATE)?;
            *capture = Some(Capture { graph, frontier: Vec::new() });
            Ok(())
        },
        "StreamEndCapture" => |call| {
            let stream = call.stream()?;
            let graph = call.device.lock().streams.end_capture(stream)?;
            call.give(graph)
        },
        "StreamIsCapturing" => |call| {
            let stream = call.stream()?;
            let is_capturing = call.device.lock().is_capturing(stream)?;
            call.give(u32::from(is_capturing))
        },
        "StreamGetCaptureInfo" => describe_capture,
        "StreamUpdateCaptureDependencies" => update_capture,
        "ThreadExchangeStreamCaptureMode" | "GraphUpload" => succeed,
        "GraphCreate" => |call| call.give(add_graph(call, Graph::default())),
        "GraphClone"
        | "GraphInstantiate"
        | "GraphInstantiateWithFlags"
        | "GraphInstantiateWithParams" => copy_graph,
        "GraphDestroy" | "GraphExecDestroy" => |call| {
            let graph = call.word()?;
            call.device.lock().graphs.0.remove(&graph).map(drop).ok_or(Status::INVALID_VALUE)
        },
        "GraphLaunch" => |call| {
            let (graph, stream) = (next_graph(call)?, call.stream()?);
            call.submit(stream, Work::Graph(Arc::new(graph))).map(drop)
        },
        "GraphExecUpdate" => update,
        "GraphGetNodes" | "GraphGetRootNodes" => list_nodes,
        "GraphAddDependencies" | "GraphRemoveDependencies" => change_dependencies,
        "GraphNodeSetEnabled" => |call| {
            let [graph, node, is_enabled] = call.words()?;
            call.device.lock().graphs.get(graph)?.node(node)?.is_enabled = is_enabled as u32 != 0;
            Ok(())
        },
        _ if stem.starts_with("GraphAdd") && reader(stem).is_some() => add_node,
        _ if stem.starts_with("Graph") && stem.contains("SetParams") && reader(stem).is_some() => {
            set_node
        }
        _ => return None,
    })
}

/// What reads a node's work from the remaining arguments of the function with this stem.
fn reader(stem: &str) -> Option<fn(&mut Call) -> Answer<Work>> {
    let (kind, form) = stem.split_once("Node")?;
    let kind = ["GraphAdd", "GraphExec", "Graph"].iter().find_map(|it| kind.strip_prefix(it))?;
    Some(match (kind, form.trim_start_matches("SetParams")) {
        ("Empty", "") => |_| Ok(Work::Nothing),
        ("Kernel", "") => kernel,
        ("Memcpy", "1D") => |call| copy::linear(call).map(copy::work_of),
        ("Memcpy", "ToSymbol" | "FromSymbol") => |call| copy::of_symbol(call).map(copy::work_of),
        ("Memcpy", "") => |call| match call.word()? {
            _ if call.api == Api::Driver => Err(call.unsupported("")),
            parameters => copy::slices(call, parameters).map(copy::work_of),
        },
        ("Memset", "") => fill,
        ("Host", "") => |call| {
            let [function, data] = call.host.get(call.word()?)?;
            stream::callback(call, function, [data, 0, 0])
        },
        ("ChildGraph", "") => |call| next_graph(call).map(Arc::new).map(Work::Graph),
        ("MemAlloc", "") => allocation,
        ("MemFree", "") => |call| call.word().map(Work::Free),
        _ => return None,
    })
}

fn read_work(call: &mut Call) -> Answer<Work> {
    reader(call.stem).ok_or(Status::NOT_SUPPORTED)?(call)
}

fn add_graph(call: &Call, graph: Graph) -> u64 {
    let handle = call.fresh_handle();
    call.device.lock().graphs.0.insert(handle, graph);
    handle
}

/// A copy of the graph that is the next argument.
fn next_graph(call: &mut Call) -> Answer<Graph> {
    let handle = call.word()?;
    call.device.lock().graphs.get(handle).cloned()
}

/// Whether the function has the form that takes data for each edge.
fn has_edge_data(call: &Call, from_version: u32) -> bool {
    call.thread.library.is_cuda_13() || call.api != Api::Hip && call.version >= from_version
}

fn copy_graph(call: &mut Call) -> Answer {
    let (result, mut graph) = (call.word()?, next_graph(call)?);
    if call.stem == "GraphClone" {
        graph = graph.renumbered(|| call.fresh_handle());
    } else {
        graph.in_order().ok_or(Status::INVALID_VALUE)?;
    }
    if call.stem == "GraphInstantiateWithParams" {
        // The node at fault, and the result.
        call.host.put(call.word()?.wrapping_add(16), [0u32; 3])?;
    }
    call.host.put(result, add_graph(call, graph))
}

fn update(call: &mut Call) -> Answer {
    const TOPOLOGY_CHANGED: u32 = 2;
    let (own, other) = (call.word()?, next_graph(call)?);
    let is_updated = call.device.lock().graphs.get(own)?.update(&other);
    if call.api == Api::Hip || call.api == Api::Driver && call.version == 1 {
        call.word()?;
    }
    call.host.put_if_wanted(call.word()?, if is_updated { 0 } else { TOPOLOGY_CHANGED })?;
    require(is_updated, Status::GRAPH_UPDATE_FAILED)
}

fn list_nodes(call: &mut Call) -> Answer {
    let (graph, [result, count]) = (next_graph(call)?, call.words()?);
    let is_listed = |dependencies: &[u64]| call.stem == "GraphGetNodes" || dependencies.is_empty();
    let listed = graph.nodes.iter().filter(|(_, node)| is_listed(&node.dependencies));
    let mut handles: Vec<_> = listed.map(|(&handle, _)| handle).collect();
    if result != 0 {
        handles.truncate(call.host.get::<u64>(count)? as usize);
        call.host.write(result, zerocopy::IntoBytes::as_bytes(&handles[..]))?;
    }
    call.host.put(count, handles.len() as u64)
}

/// Takes the next argument, which is the data of some edges, if the function has it.
fn skip_edge_data(call: &mut Call, from_version: u32) -> Answer {
    if has_edge_data(call, from_version) && call.word()? != 0 {
        call.device.unchecked("what may overlap through a graph's programmatic edges");
    }
    Ok(())
}

fn change_dependencies(call: &mut Call) -> Answer {
    let [graph, from, to] = call.words()?;
    skip_edge_data(call, 2)?;
    let count = call.word()?;
    let state = &mut call.device.lock();
    let graph = state.graphs.get(graph)?;
    for (from, to) in call.host.array(from, count)?.into_iter().zip(call.host.array(to, count)?) {
        graph.node(from)?;
        let dependencies = &mut graph.node(to)?.dependencies;
        dependencies.retain(|&own| own != from);
        dependencies.extend((call.stem == "GraphAddDependencies").then_some(from));
    }
    Ok(())
}

fn describe_capture(call: &mut Call) -> Answer {
    let stream = call.stream()?;
    let capture = call.device.lock().streams.get(stream)?.capture.clone();
    call.give(u32::from(capture.is_some()))?;
    let Some(Capture { graph, frontier }) = capture else { return Ok(()) };
    call.host.put_if_wanted(call.word()?, graph)?;
    if call.version == 1 && !call.thread.library.is_cuda_13() {
        return Ok(());
    }
    let [graph_result, nodes_result] = call.words()?;
    call.host.put_if_wanted(graph_result, graph)?;
    if nodes_result != 0 {
        let bytes = zerocopy::IntoBytes::as_bytes(&frontier[..]);
        let nodes =
            call.thread.connection.map(0, bytes.len() as u64 + 1).ok_or(Status::OUT_OF_MEMORY)?;
        call.host.write(nodes, bytes).and(call.host.put(nodes_result, nodes))?;
    }
    if has_edge_data(call, 3) {
        call.host.put_if_wanted(call.word()?, 0u64)?;
    }
    call.host.put_if_wanted(call.word()?, frontier.len() as u64)
}

fn update_capture(call: &mut Call) -> Answer {
    const REPLACES: u32 = 1;
    let (stream, nodes) = (call.stream()?, call.word()?);
    skip_edge_data(call, 2)?;
    let nodes = call.host.array::<u64>(nodes, call.word()?)?;
    let replaces = call.int()? == REPLACES;
    let state = &mut call.device.lock();
    let capture = state.streams.get(stream)?.capture.as_mut().ok_or(Status::ILLEGAL_STATE)?;
    capture.frontier.retain(|node| !replaces && !nodes.contains(node));
    capture.frontier.extend(nodes);
    Ok(())
}

fn add_node(call: &mut Call) -> Answer {
    let [result, graph, dependencies, count] = call.words()?;
    let dependencies = call.host.array(dependencies, count)?;
    let work = read_work(call)?;
    let node = call.fresh_handle();
    call.device.lock().graphs.add_node(graph, node, work, dependencies)?;
    call.host.put(result, node)
}

fn set_node(call: &mut Call) -> Answer {
    let executable = call.stem.starts_with("GraphExec").then(|| call.word()).transpose()?;
    let node = call.word()?;
    let work = read_work(call)?;
    if matches!(work, Work::Graph(_)) {
        return Err(call.unsupported(""));
    }
    let graphs = &mut call.device.lock().graphs;
    let graph = match executable {
        Some(executable) => graphs.get(executable)?,
        None => graphs.holding(node)?,
    };
    graph.node(node)?.work = work;
    Ok(())
}

fn kernel(call: &mut Call) -> Answer<Work> {
    let address = call.word()?;
    let host = call.host;
    let [function, grid, block, shared_bytes, pointers, extra] = match call.api {
        Api::Hip => [24, 32, 0, 56, 48, 16],
        _ => [0, 8, 20, 32, 40, 48],
    }
    .map(|offset| address.wrapping_add(offset));
    let function = match host.get(function)? {
        // The driver's second form has a field for a kernel of a library.
        0 if call.api == Api::Driver && call.version > 1 => host.get(address + 56)?,
        function => function,
    };
    let configuration = Configuration::new(
        host.get(grid)?,
        host.get(block)?,
        host.get::<u32>(shared_bytes)?.into(),
    );
    let arguments = Arguments { pointers: host.get(pointers)?, extra: host.get(extra)? };
    launch::work_of(call, function, &configuration, arguments)
}

fn fill(call: &mut Call) -> Answer<Work> {
    let address = call.word()?;
    let [to, pitch, value, element_bytes, width, height] = if call.api == Api::Hip {
        let [to, element_bytes, height, pitch, value, width] = call.host.get(address)?;
        [to, pitch, value, element_bytes, width, height]
    } else {
        let [to, pitch, both, width, height]: [u64; 5] = call.host.get(address)?;
        [to, pitch, both, both >> 32, width, height]
    };
    require([1, 2, 4].contains(&(element_bytes as u32)), Status::INVALID_VALUE)?;
    let element = &value.to_le_bytes()[..element_bytes as u32 as usize];
    copy::fill(call, copy::pitched(to, [pitch, 0], true), element, [width, height, 1])
}

/// The memory is there from now on, and not only while the graph runs.
fn allocation(call: &mut Call) -> Answer<Work> {
    // The size and the result follow the pool's properties and the list of accesses.
    let size_field = call.word()?.wrapping_add(104);
    let start = memory::new_buffer(call, MemoryKind::Device, call.host.get(size_field)?)?;
    call.device.lock().allocations.give_to_graph(start);
    call.host.put(size_field + 8, start).map(|()| Work::Nothing)
}
